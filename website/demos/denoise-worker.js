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

function readTile(image, rows, columns) {
  const area = rows.length * columns.length;
  const values = new Float32Array(3 * area);
  for (let y = 0; y < rows.length; y++) {
    for (let x = 0; x < columns.length; x++) {
      const at = mirrored(rows.from + y, image.height) * image.width + mirrored(columns.from + x, image.width);
      for (let c = 0; c < 3; c++) values[c * area + y * columns.length + x] = image.data[4 * at + c] / 255;
    }
  }
  return new ort.Tensor(values, [1, 3, rows.length, columns.length]);
}

// Visits the part of a tile's tensor that the tile is to write. Its cells are `side` pixels wide.
function eachInCore({data, dims: [, channels, height, width]}, rows, columns, side, visit) {
  for (let c = 0; c < channels; c++) {
    for (let y = rows.start / side; y < rows.stop / side; y++) {
      const line = (c * height + y - rows.from / side) * width - columns.from / side;
      for (let x = columns.start / side; x < columns.stop / side; x++) visit(c, y, x, data[line + x]);
    }
  }
}

const load = name => ort.InferenceSession.create(`${name}.onnx`, {logSeverityLevel: 3});

async function denoise(image) {
  const geometry = await (await fetch("default.json")).json();
  const {block} = geometry;
  const network = await load("default");
  const measure = await load("measure");
  const result = image.data.slice(); // Alpha stays as it is.
  const [high, wide] = [image.height, image.width].map(size => Math.ceil(size / block));
  const blocks = new Float32Array(geometry.measures * high * wide);

  const tiles = spans(image.height, geometry).flatMap(rows => spans(image.width, geometry).map(columns => [rows, columns]));
  for (const [index, [rows, columns]] of tiles.entries()) {
    postMessage({done: index / tiles.length});
    const noisy = readTile(image, rows, columns);
    const {denoised} = await network.run({noisy});
    const {measures} = await measure.run({noisy, denoised});
    eachInCore(denoised, rows, columns, 1, (c, y, x, value) => (result[4 * (y * image.width + x) + c] = 255 * value));
    eachInCore(measures, rows, columns, block, (c, y, x, value) => (blocks[(c * high + y) * wide + x] = value));
  }

  // Where the whole picture shows that it is clean, only a share of the correction is applied.
  if (Math.ceil(high / 2) * Math.ceil(wide / 2) >= geometry.fewestRegions) {
    const measures = new ort.Tensor(blocks, [1, geometry.measures, high, wide]);
    const {shares} = await (await load("shares")).run({measures});
    const [rows, columns] = [image.height, image.width].map(stop => ({from: 0, start: 0, stop}));
    eachInCore(shares, rows, columns, 1, (_, y, x, share) => {
      const first = 4 * (y * image.width + x);
      for (let at = first; at < first + 3; at++) result[at] = image.data[at] + share * (result[at] - image.data[at]);
    });
  }
  return new ImageData(result, image.width);
}

onmessage = ({data: image}) =>
  denoise(image).then(
    pixels => postMessage({pixels}, [pixels.data.buffer]),
    error => postMessage({error: `the model could not run (${error.message ?? error}).`}),
  );
