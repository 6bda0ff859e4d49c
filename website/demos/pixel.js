// The Architecture chapter's demonstration: change one pixel, and watch a trained U-BSN respond.
(async () => {
  const ZOOM = 12;
  const root = document.getElementById("ubsn-pixel");
  const [input, output, moved] = root.querySelectorAll("canvas");
  const form = root.querySelector("form");
  const say = text => (root.querySelector("output").textContent = text);
  const picture = Object.assign(new Image(), {src: "live/patch.png"});
  await picture.decode();
  const side = picture.width;
  const area = side * side;
  const pixel = {x: side / 2, y: side / 2};
  for (const canvas of [input, output, moved]) canvas.width = canvas.height = side * ZOOM;
  if (location.protocol === "file:") return say("The network needs a web server. Run make serve.");

  const reader = new OffscreenCanvas(side, side).getContext("2d");
  reader.drawImage(picture, 0, 0);
  const bytes = reader.getImageData(0, 0, side, side).data;
  const noisy = Float32Array.from({length: 3 * area}, (_, i) => bytes[4 * (i % area) + Math.floor(i / area)] / 255);
  const channels = (image, at) => [0, 1, 2].map(c => 255 * image[c * area + at]);

  function paint(canvas, colourAt) {
    const pen = canvas.getContext("2d");
    for (let at = 0; at < area; at++) {
      pen.fillStyle = colourAt(at);
      pen.fillRect((at % side) * ZOOM, Math.floor(at / side) * ZOOM, ZOOM, ZOOM);
    }
    pen.strokeStyle = "#de8f05";
    pen.lineWidth = 2;
    pen.strokeRect(pixel.x * ZOOM - 1, pixel.y * ZOOM - 1, ZOOM + 2, ZOOM + 2);
  }
  const paintImage = (canvas, image) => paint(canvas, at => `rgb(${channels(image, at)})`);
  const blue = levels => (levels ? `hsl(205 90% ${Math.max(12, 88 - 42 * Math.log10(1 + 3 * levels))}%)` : "white");

  async function start() {
    const ort = await import("./ort.wasm.bundle.min.mjs");
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create("live/ubsn.onnx", {logSeverityLevel: 3});
    const run = image => session.run({noisy: new ort.Tensor(image, [1, 3, side, side])});
    return {run, before: await run(noisy)};
  }

  function report(change) {
    const around = [];
    for (let y = Math.max(0, pixel.y - 1); y <= Math.min(side - 1, pixel.y + 1); y++) {
      for (let x = Math.max(0, pixel.x - 1); x <= Math.min(side - 1, pixel.x + 1); x++) {
        if (x !== pixel.x || y !== pixel.y) around.push(change(y * side + x));
      }
    }
    const own = change(pixel.y * side + pixel.x);
    const amount = own ? `${own.toPrecision(2)} levels` : "exactly 0";
    const count = around.filter(Boolean).length;
    say(`Its own output moved by ${amount}. ${count} of its ${around.length} neighbours moved, by up to ${Math.max(...around).toPrecision(2)} levels.`);
  }

  let network;
  async function respond() {
    const changed = noisy.slice();
    for (let c = 0; c < 3; c++) {
      const at = c * area + pixel.y * side + pixel.x;
      changed[at] = Math.max(0, Math.min(1, noisy[at] + form.added.value / 255));
    }
    paintImage(input, changed);
    if (!network) say("Loading the network...");
    network ??= await start();
    const before = network.before[form.network.value].data;
    const after = (await network.run(changed))[form.network.value].data;
    const change = at => Math.max(...channels(after, at).map((value, c) => Math.abs(value - channels(before, at)[c])));
    paintImage(output, after);
    paint(moved, at => blue(change(at)));
    report(change);
  }

  // One pass runs at a time, and those that a later request has overtaken are skipped.
  let queue = Promise.resolve();
  let latest = 0;
  function request() {
    const ticket = ++latest;
    queue = queue.then(() => ticket === latest && respond()).catch(error => say(`The network could not run: ${error.message}`));
  }

  function pick(x, y) {
    pixel.x = Math.max(0, Math.min(side - 1, Math.floor(x)));
    pixel.y = Math.max(0, Math.min(side - 1, Math.floor(y)));
    request();
  }
  input.onclick = ({offsetX, offsetY}) => pick((offsetX * side) / input.clientWidth, (offsetY * side) / input.clientHeight);
  input.onkeydown = event => {
    const step = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key];
    if (!step) return;
    event.preventDefault();
    pick(pixel.x + step[0], pixel.y + step[1]);
  };
  root.onkeydown = event => event.stopPropagation(); // The theme turns the page on arrow keys.
  form.oninput = request;
  paintImage(input, noisy);
})();
