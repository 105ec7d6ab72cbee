"use strict";(self.rspackChunkkernelbook=self.rspackChunkkernelbook||[]).push([[1],{24(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* src/lab/style.css */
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
`,""]),a.d(r,{},{A:i})},26(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var a="",o=void 0!==r[5];return r[4]&&(a+="@supports (".concat(r[4],") {")),r[2]&&(a+="@media ".concat(r[2]," {")),o&&(a+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),a+=e(r),o&&(a+="}"),r[2]&&(a+="}"),r[4]&&(a+="}"),a}).join("")},r.i=function(e,a,o,t,n){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(o)for(var l=0;l<this.length;l++){var p=this[l][0];null!=p&&(i[p]=!0)}for(var c=0;c<e.length;c++){var s=[].concat(e[c]);o&&i[s[0]]||(void 0!==n&&(void 0===s[5]||(s[1]="@layer".concat(s[5].length>0?" ".concat(s[5]):""," {").concat(s[1],"}")),s[5]=n),a&&(s[2]&&(s[1]="@media ".concat(s[2]," {").concat(s[1],"}")),s[2]=a),t&&(s[4]?(s[1]="@supports (".concat(s[4],") {").concat(s[1],"}"),s[4]=t):s[4]="".concat(t)),r.push(s))}},r}},25(e){e.exports=function(e){return e[1]}},17(e,r,a){a.r(r);var o=a(18),t=a.n(o),n=a(19),i=a.n(n),l=a(20),p=a.n(l),c=a(21),s=a.n(c),b=a(22),d=a.n(b),u=a(23),f=a.n(u),v=a(24),g={};g.styleTagTransform=f(),g.setAttributes=s(),g.insert=p().bind(null,"head"),g.domAPI=i(),g.insertStyleElement=d(),t()(v.A,g);let h=v.A&&v.A.locals?v.A.locals:void 0;a.d(r,{},{default:h})},18(e){var r=[];function a(e){for(var a=-1,o=0;o<r.length;o++)if(r[o].identifier===e){a=o;break}return a}function o(e,o){for(var t={},n=[],i=0;i<e.length;i++){var l=e[i],p=o.base?l[0]+o.base:l[0],c=t[p]||0,s="".concat(p," ").concat(c);t[p]=c+1;var b=a(s),d={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==b)r[b].references++,r[b].updater(d);else{var u=function(e,r){var a=r.domAPI(r);return a.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&a.update(e=r):a.remove()}}(d,o);o.byIndex=i,r.splice(i,0,{identifier:s,updater:u,references:1})}n.push(s)}return n}e.exports=function(e,t){var n=o(e=e||[],t=t||{});return function(e){e=e||[];for(var i=0;i<n.length;i++){var l=a(n[i]);r[l].references--}for(var p=o(e,t),c=0;c<n.length;c++){var s=a(n[c]);0===r[s].references&&(r[s].updater(),r.splice(s,1))}n=p}}},20(e){var r={};e.exports=function(e,a){var o=function(e){if(void 0===r[e]){var a=document.querySelector(e);if(window.HTMLIFrameElement&&a instanceof window.HTMLIFrameElement)try{a=a.contentDocument.head}catch(e){a=null}r[e]=a}return r[e]}(e);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(a)}},22(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},21(e,r,a){e.exports=function(e){var r=a.nc;r&&e.setAttribute("nonce",r)}},19(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(a){var o,t,n;o="",a.supports&&(o+="@supports (".concat(a.supports,") {")),a.media&&(o+="@media ".concat(a.media," {")),(t=void 0!==a.layer)&&(o+="@layer".concat(a.layer.length>0?" ".concat(a.layer):""," {")),o+=a.css,t&&(o+="}"),a.media&&(o+="}"),a.supports&&(o+="}"),(n=a.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(n))))," */")),e.styleTagTransform(o,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},23(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}}}]);