// The front page's demonstration: choosing a picture, and comparing it with its denoised copy.
(() => {
  const MOST_PIXELS = 4096 * 4096; // The largest canvas that every browser allows.
  const LONGEST_SIDE = 16384;
  const COMMAND = "The command, ubsn denoise, takes";
  const root = document.getElementById("ubsn-denoise");
  const find = selector => root.querySelector(selector);
  const stage = find(".stage");
  const progress = find("progress");
  const say = text => (find("output").textContent = text);
  let stop = () => {};
  let addresses = [];

  function show(noisy, denoised, name) {
    addresses.forEach(address => URL.revokeObjectURL(address));
    addresses = [noisy, denoised];
    find(".noisy").src = noisy;
    find(".denoised").src = denoised;
    Object.assign(find("a.button"), {href: denoised, download: `${name}-denoised.png`});
  }

  async function decode(file) {
    const head = new Uint8Array(await file.slice(0, 25).arrayBuffer());
    if (String.fromCharCode(...head.slice(1, 4)) === "PNG" && head[24] === 16) {
      throw new Error(`it has 16 bits, of which a browser keeps 8. ${COMMAND} them all.`);
    }
    const image = new Image();
    await new Promise((resolve, reject) => {
      image.onload = resolve;
      image.onerror = () => reject(new Error(`it is unreadable here. Try a JPEG, PNG or WebP. ${COMMAND} TIFF too.`));
      image.src = URL.createObjectURL(file);
    }).finally(() => URL.revokeObjectURL(image.src));
    const {naturalWidth: width, naturalHeight: height} = image;
    if (width * height > MOST_PIXELS || Math.max(width, height) > LONGEST_SIDE) {
      throw new Error(`${width} x ${height} is too large for this page, whose limit is 16 megapixels. ${COMMAND} larger ones.`);
    }
    const pen = new OffscreenCanvas(width, height).getContext("2d");
    pen.drawImage(image, 0, 0);
    return pen;
  }

  function denoise(pixels, signal) {
    if (location.protocol === "file:") throw new Error("the model needs a web server. Run make serve.");
    const worker = new Worker("live/denoise-worker.js", {type: "module"});
    return new Promise((resolve, reject) => {
      signal.onabort = () => reject(signal.reason);
      worker.onerror = () => reject(new Error("the model could not be loaded."));
      worker.onmessage = ({data}) => {
        if (data.error) reject(new Error(data.error));
        else if (data.pixels) resolve(data.pixels);
        else progress.value = data.done;
      };
      worker.postMessage(pixels, [pixels.data.buffer]);
    }).finally(() => worker.terminate());
  }

  async function open(file) {
    if (!file) return;
    stop();
    const job = new AbortController();
    stop = () => {
      job.abort();
      progress.hidden = true;
    };
    progress.hidden = false;
    progress.removeAttribute("value");
    say(`Denoising ${file.name}. The first image also loads the model and its runtime, about 20 MB.`);
    try {
      const pen = await decode(file);
      job.signal.throwIfAborted();
      const {width, height} = pen.canvas;
      pen.putImageData(await denoise(pen.getImageData(0, 0, width, height), job.signal), 0, 0);
      const result = await pen.canvas.convertToBlob();
      job.signal.throwIfAborted();
      show(URL.createObjectURL(file), URL.createObjectURL(result), file.name.replace(/\.\w+$/, ""));
      say(`Done: ${file.name}, ${width} x ${height}. The result saves as an sRGB PNG, without metadata.`);
    } catch (error) {
      if (job.signal.aborted) return;
      say(`${file.name} was not denoised: ${error.message}`);
    }
    progress.hidden = true;
  }

  find("[type=file]").onchange = ({target}) => {
    open(target.files[0]);
    target.value = "";
  };
  root.ondragover = event => event.preventDefault();
  root.ondrop = event => {
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
  for (const button of root.querySelectorAll("[data-example]")) {
    const name = button.dataset.example;
    button.onclick = () => {
      stop();
      say("");
      show(`live/${name}-noisy.png`, `live/${name}-denoised.png`, name);
    };
  }

  // At actual pixels the handle's strip moves the divider, and the rest of the picture pans.
  const centre = {x: 50, y: 50};
  function draw() {
    stage.classList.toggle("actual", find("[type=checkbox]").checked);
    stage.style.setProperty("--divider", `${find("[type=range]").value}%`);
    stage.style.setProperty("--centre", `${centre.x}% ${centre.y}%`);
  }
  stage.onpointermove = event => {
    if (!event.buttons || event.target.type === "range") return;
    const image = find(".noisy");
    const pan = (at, moved, hidden) => (hidden > 0 ? Math.max(0, Math.min(100, at - (100 * moved) / hidden)) : 50);
    centre.x = pan(centre.x, event.movementX, image.naturalWidth - stage.clientWidth);
    centre.y = pan(centre.y, event.movementY, image.naturalHeight - stage.clientHeight);
    draw();
  };
  root.oninput = draw;
  root.onkeydown = event => event.stopPropagation(); // The theme turns the page on arrow keys.
  addEventListener("pageshow", draw);
})();
