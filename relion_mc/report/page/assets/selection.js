// Which movies are kept. It is the twin of selection/limits.py, and a test holds the two together.
"use strict";

const KEPT = 0;
const REJECTED = 1;
const FLAGGED = 2;
const STATE_NAMES = ["kept", "rejected", "flagged"];

const breaks = (limit, value) => (limit.side === "max" ? value > limit.value : value < limit.value);

class MovieSelection {
  limits = [];
  auto = false;
  keepFlagged = false;

  /** Starts from the page's address, where the reader's choices are kept, or else from the job's own. */
  constructor(job) {
    this.job = job;
    const saved = new URLSearchParams(location.hash.slice(1));
    if (!saved.has("auto")) {
      const { limits, auto, keep_flagged } = job.status.selection;
      Object.assign(this, { limits, auto, keepFlagged: keep_flagged });
      return;
    }
    this.auto = saved.get("auto") === "true";
    this.keepFlagged = saved.get("keep_flagged") === "true";
    for (const { key, sides } of job.status.measures) {
      for (const side of sides) this.setLimit(key, side, parseFloat(saved.get(`${side}_${key}`)));
    }
  }

  save() {
    const limits = this.limits.map(({ key, side, value }) => [`${side}_${key}`, value]);
    const saved = new URLSearchParams([...limits, ["auto", this.auto], ["keep_flagged", this.keepFlagged]]);
    history.replaceState(null, "", `#${saved}`);
  }

  /** NaN stands for no limit, here and in `setLimit`. */
  limit(key, side) {
    return this.limits.find((limit) => limit.key === key && limit.side === side)?.value ?? NaN;
  }

  setLimit(key, side, value) {
    this.limits = this.limits.filter((limit) => limit.key !== key || limit.side !== side);
    if (Number.isFinite(value)) this.limits.push({ key, side, value });
  }

  outlierLimits(row) {
    return (this.auto && this.job.status.outlierLimits[row.peers]) || [];
  }

  keeps(row) {
    return (
      (this.keepFlagged || !row.flag) &&
      !this.limits.some((limit) => !(limit.key in row) || breaks(limit, row[limit.key])) &&
      !this.outlierLimits(row).some((limit) => breaks(limit, row[limit.key]))
    );
  }

  state(row) {
    if (this.keeps(row)) return KEPT;
    return row.flag ? FLAGGED : REJECTED;
  }

  /** Why a movie is flagged, and which limits it breaks. */
  reasons(row) {
    const measure = (limit) => this.job.status.measures.find(({ key }) => key === limit.key);
    const unknown = this.limits.filter((limit) => !(limit.key in row));
    const broken = [...this.limits, ...this.outlierLimits(row)].filter((limit) =>
      breaks(limit, row[limit.key]),
    );
    const breach = (limit) => {
      const { label, unit } = measure(limit);
      const digits = formatFigure(row[limit.key]);
      const figure = `${label} ${Number(digits) === limit.value ? row[limit.key] : digits} ${unit}`.trim();
      const meaning = limit.meaning ? ` (${limit.meaning})` : "";
      return `${figure} is ${limit.side === "max" ? "above" : "below"} ${limit.value}${meaning}`;
    };
    const reasons = [row.flag, ...unknown.map((limit) => `${measure(limit).label} is not known`)];
    return [...new Set([...reasons, ...broken.map(breach)])].filter(Boolean);
  }

  command() {
    const words = ["relion_mc", "select", "--i", this.job.status.job, "--o", "Select/"];
    for (const { key, side, value } of this.limits) words.push(`--${side}_${key}`, String(value));
    if (this.auto) words.push("--auto");
    if (this.keepFlagged) words.push("--keep_flagged");
    return words.map(shellWord).join(" ");
  }
}
