// A camera's zones, lines and ignored areas while they are being edited. Points are fractions of the frame.

export const KINDS = {
  zones: { word: "zone", fewest: 3, most: 256 },
  lines: { word: "line", fewest: 2, most: 2 },
  ignore: { word: "ignored area", fewest: 3, most: 256 },
};

export const isComplete = ({ kind, points }) => points.length >= KINDS[kind].fewest;

export class Draft {
  #steps = [];

  // `site` is as in the overview. A shape's `was` is its name there.
  constructor(site) {
    const named = (kind) => Object.entries(site[kind]).map(([name, points]) => ({ kind, name, was: name, points }));
    this.shapes = structuredClone([...named("zones"), ...named("lines"), ...site.ignore.map((points) => ({ kind: "ignore", name: "", points }))]);
    this.base = JSON.stringify(site);
    this.index = -1;
    this.isDrawing = false;
  }

  get selected() {
    return this.shapes[this.index];
  }

  get isChanged() {
    return !this.equals(JSON.parse(this.base));
  }

  get canUndo() {
    return this.#steps.length > 0;
  }

  equals(site) {
    return JSON.stringify(this.asSite(isComplete)) === JSON.stringify(site);
  }

  asSite(isWanted = () => true) {
    const of = (kind) => this.shapes.filter((shape) => shape.kind === kind && isWanted(shape));
    const named = (kind) => Object.fromEntries(of(kind).map(({ name, points }) => [name, points]));
    return { zones: named("zones"), lines: named("lines"), ignore: of("ignore").map(({ points }) => points) };
  }

  asRequest() {
    return Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, this.shapes.filter((shape) => shape.kind === kind && isComplete(shape))]));
  }

  // Call it before a change that Undo is to take back.
  remember() {
    this.#steps.push(structuredClone({ shapes: this.shapes, index: this.index, isDrawing: this.isDrawing }));
  }

  undo() {
    Object.assign(this, this.#steps.pop());
  }

  // A shape that was left with too few points is deleted.
  select(shape) {
    this.shapes = this.shapes.filter((each) => each === shape || isComplete(each));
    this.index = this.shapes.indexOf(shape);
    this.isDrawing = Boolean(shape) && !isComplete(shape);
  }

  begin(kind) {
    this.remember();
    this.select();
    let number = 1;
    while (this.shapes.some(({ name }) => name === `${KINDS[kind].word}${number}`)) number++;
    this.shapes.push({ kind, name: kind === "ignore" ? "" : `${KINDS[kind].word}${number}`, points: [] });
    this.select(this.shapes.at(-1));
  }

  addPoint(point, place = this.selected.points.length) {
    const { kind, points } = this.selected;
    if (points.length === KINDS[kind].most || points.some((other) => String(other) === String(point))) return;
    this.remember();
    points.splice(place, 0, point);
    this.isDrawing &&= points.length < KINDS[kind].most;
  }

  removePoint(place) {
    const { kind, points } = this.selected;
    if (points.length <= KINDS[kind].fewest && !this.isDrawing) return;
    this.remember();
    points.splice(place, 1);
  }

  removeShape() {
    this.remember();
    this.shapes.splice(this.index, 1);
    this.select();
  }

  reverse() {
    this.remember();
    this.selected.points.reverse();
  }
}
