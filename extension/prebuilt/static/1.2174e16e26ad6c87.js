"use strict";(self.rspackChunkkernelbook=self.rspackChunkkernelbook||[]).push([[1],{24(e,r,o){var a=o(25),t=o.n(a),n=o(26),l=(o.n(n))()(t());l.push([e.id,`/* src/lab/style.css */
.kb-lab-error-span {
  background: color-mix(in srgb, var(--jp-error-color1) 16%, transparent);
  text-decoration: underline wavy var(--jp-error-color1);
  text-decoration-skip-ink: none;
  text-underline-offset: 2px;
}
.kb-lab-error-message {
  contain: inline-size;
  padding: 3px 8px;
  border-left: 3px solid var(--jp-error-color1);
  background: color-mix(in srgb, var(--jp-error-color1) 12%, transparent);
  color: var(--jp-ui-font-color0);
  font: var(--jp-ui-font-size1) / 1.4 var(--jp-ui-font-family);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}
.kb-lab-error-message code,
.kb-lab-panel code {
  font: 0.95em var(--jp-code-font-family);
}
.cm-editor .cm-gutters .kb-lab-heat-gutter {
  background: var(--jp-layout-color1);
}
.kb-lab-heat {
  display: flex;
  align-items: center;
  justify-content: flex-end;
  gap: 5px;
  height: 100%;
  padding: 0 5px 0 7px;
  background: color-mix(in srgb, #ff6e1e calc(var(--kb-heat) * 55%), transparent);
  color: var(--jp-ui-font-color0);
  font-size: 0.85em;
  white-space: nowrap;
  cursor: help;
}
.kb-lab-lanes {
  box-sizing: border-box;
  width: 0.85em;
  height: 0.85em;
  border-radius: 50%;
}
.kb-lab-lanes[data-lanes] {
  border: 1px solid;
  background: conic-gradient(currentColor calc(var(--kb-lanes) * 1turn), transparent 0);
}
.kb-lab-lanes[data-lanes=most] {
  opacity: 0.3;
}
.kb-lab-picker,
.kb-lab-panel button {
  display: flex;
  align-items: center;
  gap: 4px;
  height: 24px;
  padding: 0 5px;
  border: 0;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}
.kb-lab-picker {
  height: calc(var(--jp-statusbar-height) - 2px);
}
.kb-lab-picker[hidden] {
  display: none;
}
.kb-lab-picker svg,
.kb-lab-panel button svg {
  display: block;
}
.kb-lab-picker:hover,
.kb-lab-panel button:hover,
.kb-lab-panel label:hover {
  background: var(--jp-layout-color2);
}
.kb-lab-picker:focus-visible,
.kb-lab-panel button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: -2px;
}
.kb-lab-problem {
  color: var(--jp-error-color1);
}
.kb-lab-panel {
  display: flex;
  flex-direction: column;
  min-width: var(--jp-sidebar-min-width);
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.kb-lab-panel header {
  display: flex;
  align-items: center;
  justify-content: space-between;
  padding: 2px 4px 2px 12px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
}
.kb-lab-panel h2,
.kb-lab-panel h3 {
  margin: 0;
  font-size: var(--jp-ui-font-size0);
  font-weight: 600;
  letter-spacing: 1px;
  text-transform: uppercase;
}
.kb-lab-panel h3 {
  margin: 16px 0 6px;
  color: var(--jp-ui-font-color2);
}
.kb-lab-body {
  padding: 0 12px 12px;
  overflow: auto;
  overflow-wrap: anywhere;
  line-height: 1.4;
}
.kb-lab-body p,
.kb-lab-body dl {
  margin: 6px 0;
}
.kb-lab-note,
.kb-lab-body dd {
  color: var(--jp-ui-font-color2);
}
.kb-lab-body label {
  display: grid;
  grid-template-columns: auto 1fr;
  column-gap: 8px;
  margin: 0 -12px;
  padding: 4px 12px;
  cursor: pointer;
}
.kb-lab-body input {
  grid-row: span 2;
  margin: 3px 0 auto;
  accent-color: var(--jp-brand-color1);
}
.kb-lab-body dt {
  font-weight: bold;
}
.kb-lab-body dd {
  margin: 0 0 6px;
}
.kb-lab-usage meter,
.kb-lab-usage table {
  width: 100%;
  border-collapse: collapse;
  font-size: inherit;
}
.kb-lab-usage td {
  padding: 2px 8px 2px 0;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
  vertical-align: top;
}
.kb-lab-usage + .kb-lab-usage {
  margin-top: 12px;
}
.kb-lab-usage td span {
  display: block;
}
.kb-lab-usage td:last-child {
  padding-right: 0;
  font-variant-numeric: tabular-nums;
  text-align: right;
  white-space: nowrap;
}
.jp-MarkdownCell p:has(> img[title="Output of the cell above"]) {
  width: fit-content;
  padding: 6px 8px;
  border: 1px dashed var(--jp-border-color1);
  border-radius: 6px;
}
.jp-MarkdownCell p:has(> img[title="Output of the cell above"])::before {
  display: block;
  margin-bottom: 4px;
  color: var(--jp-ui-font-color2);
  font-size: var(--jp-ui-font-size1);
  content: "A still. Run the cell above to see the real output.";
}
.jp-CodeCell:not(.jp-mod-noOutputs) + .jp-MarkdownCell p:has(> img[title="Output of the cell above"]) {
  display: none;
}
`,""]),o.d(r,{},{A:l})},26(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var o="",a=void 0!==r[5];return r[4]&&(o+="@supports (".concat(r[4],") {")),r[2]&&(o+="@media ".concat(r[2]," {")),a&&(o+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),o+=e(r),a&&(o+="}"),r[2]&&(o+="}"),r[4]&&(o+="}"),o}).join("")},r.i=function(e,o,a,t,n){"string"==typeof e&&(e=[[null,e,void 0]]);var l={};if(a)for(var i=0;i<this.length;i++){var p=this[i][0];null!=p&&(l[p]=!0)}for(var c=0;c<e.length;c++){var s=[].concat(e[c]);a&&l[s[0]]||(void 0!==n&&(void 0===s[5]||(s[1]="@layer".concat(s[5].length>0?" ".concat(s[5]):""," {").concat(s[1],"}")),s[5]=n),o&&(s[2]&&(s[1]="@media ".concat(s[2]," {").concat(s[1],"}")),s[2]=o),t&&(s[4]?(s[1]="@supports (".concat(s[4],") {").concat(s[1],"}"),s[4]=t):s[4]="".concat(t)),r.push(s))}},r}},25(e){e.exports=function(e){return e[1]}},17(e,r,o){o.r(r);var a=o(18),t=o.n(a),n=o(19),l=o.n(n),i=o(20),p=o.n(i),c=o(21),s=o.n(c),d=o(22),b=o.n(d),u=o(23),f=o.n(u),v=o(24),h={};h.styleTagTransform=f(),h.setAttributes=s(),h.insert=p().bind(null,"head"),h.domAPI=l(),h.insertStyleElement=b(),t()(v.A,h);let g=v.A&&v.A.locals?v.A.locals:void 0;o.d(r,{},{default:g})},18(e){var r=[];function o(e){for(var o=-1,a=0;a<r.length;a++)if(r[a].identifier===e){o=a;break}return o}function a(e,a){for(var t={},n=[],l=0;l<e.length;l++){var i=e[l],p=a.base?i[0]+a.base:i[0],c=t[p]||0,s="".concat(p," ").concat(c);t[p]=c+1;var d=o(s),b={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==d)r[d].references++,r[d].updater(b);else{var u=function(e,r){var o=r.domAPI(r);return o.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&o.update(e=r):o.remove()}}(b,a);a.byIndex=l,r.splice(l,0,{identifier:s,updater:u,references:1})}n.push(s)}return n}e.exports=function(e,t){var n=a(e=e||[],t=t||{});return function(e){e=e||[];for(var l=0;l<n.length;l++){var i=o(n[l]);r[i].references--}for(var p=a(e,t),c=0;c<n.length;c++){var s=o(n[c]);0===r[s].references&&(r[s].updater(),r.splice(s,1))}n=p}}},20(e){var r={};e.exports=function(e,o){var a=function(e){if(void 0===r[e]){var o=document.querySelector(e);if(window.HTMLIFrameElement&&o instanceof window.HTMLIFrameElement)try{o=o.contentDocument.head}catch(e){o=null}r[e]=o}return r[e]}(e);if(!a)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");a.appendChild(o)}},22(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},21(e,r,o){e.exports=function(e){var r=o.nc;r&&e.setAttribute("nonce",r)}},19(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(o){var a,t,n;a="",o.supports&&(a+="@supports (".concat(o.supports,") {")),o.media&&(a+="@media ".concat(o.media," {")),(t=void 0!==o.layer)&&(a+="@layer".concat(o.layer.length>0?" ".concat(o.layer):""," {")),a+=o.css,t&&(a+="}"),o.media&&(a+="}"),o.supports&&(a+="}"),(n=o.sourceMap)&&"u">typeof btoa&&(a+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(n))))," */")),e.styleTagTransform(a,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},23(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}}}]);