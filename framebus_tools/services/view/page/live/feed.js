// Asks the server for the overview and the pictures. Each age in an answer becomes a moment by this page's own clock,
// counted from the request, so that nothing can seem newer than it is.

const OVERVIEW_PAUSE_MS = 500, RETRY_MS = 1000, OVERVIEW_TIMEOUT_MS = 5000, PICTURES_TIMEOUT_MS = 20_000;
const SLOW_SECONDS = 1.5, MOST_PICTURES = 32;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Not performance.now(), which stands still while a laptop sleeps.
export const now = () => Date.now() / 1000;
export const ageOf = (moment) => Math.abs(now() - moment);

export class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

export async function ask(path, body, timeout = OVERVIEW_TIMEOUT_MS) {
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

// A hidden tab asks for nothing, so the decoders stop making previews.
async function repeat(step, pauseMs, onRefusal) {
  for (;;) {
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const failed = await step().then(() => false, (error) => (onRefusal(error.status), true));
    await pause(failed ? RETRY_MS : pauseMs);
  }
}

export function followOverview(show, onRefusal) {
  repeat(async () => {
    const asked = now(), { ago, overview } = await ask("overview");
    show(overview, asked - ago);
  }, OVERVIEW_PAUSE_MS, onRefusal);
}

// `wanted` lists each channel in sight with the id of the picture that it has, the most urgent first. On a slow line,
// an answer holds only a few, so that they are still new when they arrive.
export function followPictures(wanted, show, onRefusal) {
  let most = 2;
  repeat(async () => {
    const asked = now(), shown = wanted();
    if (shown.length === 0) return pause(100);
    const pictures = await ask("pictures", { shown, most }, PICTURES_TIMEOUT_MS).catch((error) => {
      most = 1;
      throw error;
    });
    if (ageOf(asked) > SLOW_SECONDS) most = Math.ceil(most / 2);
    else if (pictures.length === most) most = Math.min(2 * most, MOST_PICTURES);
    await Promise.all(pictures.map(async ({ id, ago, shot }) => show({ ...shot, id, at: asked - ago, image: await decode(shot.jpeg), jpeg: null })));
    onRefusal(undefined);
  }, 0, onRefusal);
}

function decode(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return createImageBitmap(new Blob([bytes]));
}
