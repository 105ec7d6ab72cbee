import { LabIcon } from "@jupyterlab/ui-components";

const BRACKET = "M1 3h3v18H2V5H1z";
const BOARD = "M5 5h18v13H5zM8 19h10v2H8z";
const FAN = "M17 7a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm0 3a1.5 1.5 0 1 1 0 3 1.5 1.5 0 0 1 0-3z";
const VENTS = "M7 8h4v1.5H7zm0 2.75h4v1.5H7zm0 2.75h4V15H7z";

/** A graphics card. The theme recolours what has the class `jp-icon3`. */
export const cardIcon = new LabIcon({
  name: "kernelbook:card",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="${BRACKET + BOARD + FAN + VENTS}"/>
  </svg>`,
});
