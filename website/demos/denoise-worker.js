// Runs the default model on an ImageData in tiles, each with all the context that it can see.
import * as ort from "./ort.wasm.bundle.min.mjs";

const TILE = 640;
ort.env.wasm.numThreads = 1; // More would need headers that a static host does not send.

// An index past the end is folded back, as the package mirrors an image to whole cells.
function mirrored(index, size) {
  const period = Math.max(2 * size - 2, 1);
  return Math.min(index % period, period - (index % period));
}

// Along one axis: what each tile writes (start to stop), and what it reads (from, for length).
function spans(size, {reach, multiple}) {
  const whole = n => Math.ceil(n / multiple) * multiple;
  const step = whole(size / Math.ceil(size / TILE));
  const found = [];
  for (let start = 0; start < size; start += step) {
    const stop = Math.min(size, start + step);
    const from = Math.max(0, start - whole(reach));
    found.push({start, stop, from, length: whole(Math.min(size, stop + reach)) - from});
  }
  return found;
}

async function runTile(session, image, result, rows, columns) {
  const area = rows.length * columns.length;
  const input = new Float32Array(3 * area);
  for (let y = 0; y < rows.length; y++) {
    for (let x = 0; x < columns.length; x++) {
      const at = mirrored(rows.from + y, image.height) * image.width + mirrored(columns.from + x, image.width);
      for (let c = 0; c < 3; c++) input[c * area + y * columns.length + x] = image.data[4 * at + c] / 255;
    }
  }
  const {denoised} = await session.run({noisy: new ort.Tensor(input, [1, 3, rows.length, columns.length])});
  const output = denoised.data;
  for (let y = rows.start; y < rows.stop; y++) {
    for (let x = columns.start; x < columns.stop; x++) {
      const at = (y - rows.from) * columns.length + x - columns.from;
      for (let c = 0; c < 3; c++) result[4 * (y * image.width + x) + c] = 255 * output[c * area + at];
    }
  }
}

onmessage = async ({data: image}) => {
  try {
    const geometry = await (await fetch("default.json")).json();
    const session = await ort.InferenceSession.create("default.onnx");
    const result = image.data.slice(); // Alpha stays as it is.
    const tiles = spans(image.height, geometry).flatMap(rows => spans(image.width, geometry).map(columns => [rows, columns]));
    for (const [index, [rows, columns]] of tiles.entries()) {
      postMessage({done: index / tiles.length});
      await runTile(session, image, result, rows, columns);
    }
    postMessage({pixels: new ImageData(result, image.width)}, [result.buffer]);
  } catch (error) {
    postMessage({error: `the model could not run (${error.message ?? error}).`});
  }
};
