// Notes when each picture is painted, on a canvas or in an <img>, and which file it came from.
// The files are looked into only afterwards, so that recording costs neither contender anything.
() => {
  const files = new Map();
  const recorder = (window.recorder = { paints: [], keys: [] });

  const { createObjectURL } = URL;
  URL.createObjectURL = (blob) => {
    const address = createObjectURL(blob);
    files.set(address, blob);
    return address;
  };
  const { createImageBitmap } = window;
  window.createImageBitmap = async (blob, ...options) => {
    const bitmap = await createImageBitmap(blob, ...options);
    files.set(bitmap, blob);
    return bitmap;
  };

  // A message posted during an animation frame arrives once that frame has been rendered.
  let latest;
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    if (latest) recorder.paints.push({ at: performance.now(), file: latest });
    latest = undefined;
  };
  const drawn = (source) => {
    latest = files.get(source) ?? latest;
    files.delete(source);
    port2.postMessage(null);
  };
  const { drawImage } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.drawImage = function (source, ...place) {
    drawImage.call(this, source, ...place);
    drawn(source);
  };
  const loaded = ({ target: { src } }) => requestAnimationFrame(() => drawn(src));
  document.addEventListener("load", loaded, true);
  window.addEventListener("keydown", (event) => recorder.keys.push(event.timeStamp), true);

  recorder.clear = () => Object.assign(recorder, { paints: [], keys: [] });
  recorder.greyOf = async (file) => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    const bitmap = await createImageBitmap(file);
    context.drawImage(bitmap, 0, 0);
    bitmap.close();
    return context.getImageData(0, 0, 1, 1).data[1] / 255;
  };
};
