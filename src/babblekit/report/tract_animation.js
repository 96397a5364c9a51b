// Draws each player's midsagittal view at the current time of its audio.
// `build_tract_animation` in charts/audio.py writes the data, and describes their format.
const WIDTH_STEPS_PER_PIXEL = 4;
const MAX_BYTE = 255;
const MAX_PORT_PIXELS = 16;
const TONGUE_BASE_POINTS = ["222,188", "150,222"];

for (const player of document.querySelectorAll("[data-tract]")) {
  const { wall, rate, frames } = JSON.parse(player.dataset.tract);
  const bytes = Uint8Array.from(atob(frames), (character) => character.charCodeAt(0));
  const bytesPerFrame = wall.length + 2;
  const frameCount = bytes.length / bytesPerFrame;
  const outerPoints = wall.map(([x, y]) => `${x},${y}`);
  const audio = player.querySelector("audio");

  const drawFrame = () => {
    const frameIndex = Math.min(Math.floor(audio.currentTime * rate), frameCount - 1);
    const frame = bytes.subarray(frameIndex * bytesPerFrame, (frameIndex + 1) * bytesPerFrame);
    const [velumOpening, phonation] = frame.subarray(wall.length);
    const innerPoints = wall.map(([x, y, normalX, normalY], index) => {
      const width = frame[index] / WIDTH_STEPS_PER_PIXEL;
      return `${x + normalX * width},${y + normalY * width}`;
    });
    const tonguePoints = innerPoints.slice(2, -3); // without the larynx and the lips
    player.querySelector(".airway").setAttribute("points", [...outerPoints, ...innerPoints.toReversed()].join(" "));
    player.querySelector(".tongue").setAttribute("points", [...tonguePoints, ...TONGUE_BASE_POINTS].join(" "));
    player.querySelector(".port").setAttribute("stroke-width", (MAX_PORT_PIXELS * velumOpening) / MAX_BYTE);
    player.querySelector(".folds").setAttribute("opacity", 0.15 + (0.85 * phonation) / MAX_BYTE);
  };
  const animateWhilePlaying = () => {
    drawFrame();
    if (!audio.paused) requestAnimationFrame(animateWhilePlaying);
  };
  audio.addEventListener("play", animateWhilePlaying);
  audio.addEventListener("timeupdate", drawFrame);
  drawFrame();
}
