// The panel that shows one movie.
"use strict";

const MODELS = { local: "local motion corrected", global: "whole frames aligned", none: "plain sum" };
const FIGURE_IDS = ["micrograph", "spectrum", "track", "profile"];

class MoviePanel {
  /** The row whose pictures are on the page. */
  pictured = null;

  constructor(view) {
    this.view = view;
  }

  draw() {
    const { movie: row, rows, follows, selection } = this.view;
    byId("follow").checked = follows;
    byId("movie").classList.toggle("empty", !row);
    if (!row) return setText("movie-name", "No movie has been finished yet");
    const nameAt = row.movie.lastIndexOf("/") + 1;
    const tilt = "tilt" in row ? `${row.series ?? "tilt"} at ${row.tilt.toFixed(1)}°` : row.series;
    const place = [formatTime(row.time), tilt, row.movie.slice(0, nameAt), row.opticsGroup];
    const position = rows.indexOf(row) + 1;
    setText("position", position ? `${formatCount(position)} of ${formatCount(rows.length)}` : "");
    setText("movie-name", row.movie.slice(nameAt));
    setText("movie-place", place.filter(Boolean).join(" · "));

    const state = selection.state(row);
    const reasons = selection.reasons(row).join("; ");
    const remarks = [MODELS[row.model], row.remark].filter(Boolean).join(": ");
    const flagNote = reasons && state === KEPT ? " though flagged" : "";
    setText(
      "verdict",
      capitalised(STATE_NAMES[state]) + flagNote + (reasons ? `: ${reasons}` : remarks && ` (${remarks})`),
    );
    byId("verdict").className = STATE_NAMES[state];
    this.drawFigures(row);
    this.drawPictures();
  }

  drawFigures(row) {
    const { selection, known } = this.view;
    const limits = [...selection.limits, ...selection.outlierLimits(row)];
    const entry = (measure) => {
      const isBroken = limits.some((limit) => limit.key === measure.key && breaks(limit, row[measure.key]));
      const value = element("dd", { class: isBroken ? "rejected" : "" }, withUnit(row[measure.key], measure));
      return element("div", {}, element("dt", {}, measure.label), value);
    };
    byId("figures").replaceChildren(...known.filter(({ key }) => key in row).map(entry));
  }

  /** Call it again later if the pictures are not there yet. */
  async drawPictures() {
    const { movie: row, job } = this.view;
    if (!row || row === this.pictured) return;
    const detail = await loadDetail(row);
    if (row !== this.view.movie || row === this.pictured) return;
    this.pictured = detail && row;
    const absence = job.status.isRunning
      ? "The pictures are being drawn"
      : "No pictures: relion_mc report draws them";
    const figures = detail
      ? [
          micrographFigure(detail, job.status.tracksPerAxis),
          spectrumFigure(detail),
          trackFigure(detail),
          profileFigure(detail, row.ctf_resolution),
        ]
      : [placeholder(absence), [], [], []];
    FIGURE_IDS.forEach((id, index) => byId(id).replaceChildren(...figures[index]));
    setText("problems", detail?.problems.join("; ") ?? "");
  }
}
