// A threshold on one side of one plot: a box to type it in, and a line to drag.
"use strict";

const KEY_STEPS = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };
const STEPS_IN_RANGE = 100;

class Threshold {
  /** `change(value, isFinal)` is told each new value; NaN means no threshold. */
  constructor(plot, side, change) {
    Object.assign(this, { plot, side, change, value: NaN });
    const name = `${side}_${plot.measure.key}`;
    const label = `${side === "max" ? "Highest" : "Lowest"} ${plot.measure.label} to keep`;
    this.input = element("input", {
      id: name,
      type: "number",
      step: "any",
      placeholder: side,
      "aria-label": label,
      input: () => change(this.input.valueAsNumber, true),
    });
    this.line = element(
      "div",
      {
        id: `${name}_line`,
        class: `threshold ${side}`,
        role: "slider",
        tabindex: 0,
        title: `${label}: drag into the plot to set it, and out to clear it`,
        "aria-label": label,
        "aria-orientation": "vertical",
        pointerdown: (event) => this.startDrag(event),
        pointermove: (event) => plot.isHeld && this.dragTo(event.clientY),
        lostpointercapture: () => this.endDrag(),
        keydown: (event) => this.pressKey(event),
      },
      element("span"),
    );
  }

  get step() {
    const [low, high] = this.plot.yRange;
    return roundDown((high - low) / STEPS_IN_RANGE);
  }

  /** Where the line rests while there is no threshold. */
  get edge() {
    return this.plot.yRange[this.side === "max" ? 1 : 0];
  }

  draw(value) {
    this.value = value;
    const isSet = Number.isFinite(value);
    const [low, high] = this.plot.yRange;
    const share = (high - (isSet ? value : this.edge)) / (high - low);
    this.line.style.top = `${PLOT_PADDING_PX + Math.min(Math.max(share, 0), 1) * this.plot.innerHeight}px`;
    this.line.classList.toggle("set", isSet);
    this.line.firstChild.textContent = isSet ? `${this.side === "max" ? "≤" : "≥"} ${value}` : this.side;
    for (const [name, number] of Object.entries({ min: low, max: high, now: isSet ? value : this.edge })) {
      this.line.setAttribute(`aria-value${name}`, number);
    }
    if (document.activeElement !== this.input) this.input.value = isSet ? value : "";
  }

  startDrag(event) {
    this.line.setPointerCapture(event.pointerId);
    this.plot.isHeld = true;
  }

  dragTo(clientY) {
    const box = this.plot.chart.over.getBoundingClientRect();
    const [low, high] = this.plot.yRange;
    this.moveTo(high - ((clientY - box.top) / box.height) * (high - low), false);
  }

  endDrag() {
    this.plot.isHeld = false;
    this.change(this.value, true);
  }

  pressKey(event) {
    if (event.key in KEY_STEPS) {
      this.moveTo(
        (Number.isFinite(this.value) ? this.value : this.edge) + KEY_STEPS[event.key] * this.step,
        true,
      );
    } else if (event.key === "Delete" || event.key === "Backspace") this.change(NaN, true);
    else return;
    event.preventDefault();
  }

  moveTo(value, isFinal) {
    const [low, high] = this.plot.yRange;
    const isOut = this.side === "max" ? value >= high : value <= low;
    const inside = Math.min(Math.max(value, low), high);
    this.change(isOut ? NaN : Number((Math.round(inside / this.step) * this.step).toPrecision(6)), isFinal);
  }
}
