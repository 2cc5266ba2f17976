// An event as a sentence.

import { attributeWords } from "./paint.js";

export const eventWords = (event) => `${event.channel}: ${actionWords(event)}`;

// Who did what, without the camera.
export function actionWords({ label, track_id, type, name, direction, dwell, reason, attributes }) {
  const stay = `${dwell?.toFixed(1)} s`, why = reason && reason !== "left" ? ` (${reason})` : "";
  const actions = {
    enter: `entered ${name}`,
    dwell: `has been in ${name} for ${stay}`,
    exit: `left ${name} after ${stay}${why}`,
    cross: `crossed ${name} (${direction})`,
  };
  const words = attributeWords(attributes).join(", ");
  return `${label} #${track_id}${words && ` (${words})`} ${actions[type] ?? type}`;
}
