// Draws on the canvas of one lane, in CSS pixels and in the colours of the theme.
import { tickLabel } from "./format.js";

/** The room for labels at the left of every lane. */
export const GUTTER_PX = 52;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export class Painter {
  /** `time` is the scale of the view. x is 0 at the right of the gutter. */
  constructor(canvas, time) {
    [this.width, this.height, this.time] = [canvas.clientWidth - GUTTER_PX, canvas.clientHeight, time];
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.translate(GUTTER_PX, 0);
    this.context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    this.context.textBaseline = "middle";
  }

  x(seconds) {
    return this.time.at(seconds) * this.width;
  }

  /** Leaves room above and below for half a label. */
  y(share) {
    return this.height - 6 - share * (this.height - 12);
  }

  pen(name) {
    this.context.fillStyle = this.context.strokeStyle = colour(name);
    return this.context;
  }

  label(text, x, y, align = "right") {
    this.context.textAlign = align;
    this.pen("muted").fillText(text, x, y);
  }

  /** The lines of the time axis, and those of `up`, if the lane has a scale. */
  grid(up) {
    for (const tick of this.time.ticks) this.pen("grid").fillRect(Math.round(this.x(tick)), 0, 1, this.height);
    for (const tick of up?.ticks ?? []) {
      const y = Math.round(this.y(up.at(tick)));
      this.pen("grid").fillRect(0, y, this.width, 1);
      this.label(tickLabel(tick), -8, y);
    }
  }

  /** From here on, nothing is drawn in the gutter. */
  clip() {
    this.context.beginPath();
    this.context.rect(0, 0, this.width, this.height);
    this.context.clip();
  }
}
