// Joins the parts: polls the job's files, and turns the reader's actions into changes of the view.
"use strict";

const POLL_MS = 1000;

class Page {
  constructor(job) {
    this.job = job;
    this.selection = new MovieSelection(job);
    this.view = new View(job, this.selection);
    this.plots = new Plots(this.view, this);
    this.lists = new Lists(this.view, this);
    this.moviePanel = new MoviePanel(this.view);
    this.listen();
  }

  /** Takes in what `job.refresh` has read. */
  update(moviesChanged) {
    const limits = JSON.stringify(this.job.status.outlierLimits);
    if (moviesChanged) this.view.sortMovies();
    else if (limits !== this.outlierLimits) this.view.judge();
    drawPulse(this.job, this.view);
    if (moviesChanged || limits !== this.outlierLimits) this.draw();
    this.outlierLimits = limits;
    this.moviePanel.drawPictures();
  }

  draw() {
    drawCounts(this.job, this.view);
    drawSelectionBar(this.selection, this.view);
    this.drawControls();
    this.plots.draw();
    this.moviePanel.draw();
    this.lists.draw();
  }

  drawControls() {
    const { axis, zoom, group } = this.view;
    const axes = Object.entries(this.view.axes());
    if (byId("axis").textContent !== axes.map(([, label]) => label).join("")) {
      byId("axis").replaceChildren(...axes.map(([value, label]) => element("option", { value }, label)));
    }
    byId("axis").value = axis;
    byId("unzoom").hidden = !zoom;
    byId("ungroup").hidden = !group;
    setText("ungroup", group ? `Only ${GROUPINGS[group.field]} ${group.name} ×` : "");
  }

  choose(row) {
    this.view.choose(row);
    this.draw();
  }

  step(steps) {
    this.view.step(steps);
    this.draw();
  }

  zoom(range) {
    this.changeView({ zoom: range });
  }

  showGroup(group) {
    this.changeView({ group, zoom: null, follows: true });
  }

  changeView(choices) {
    Object.assign(this.view, choices);
    this.view.arrange();
    this.draw();
  }

  /** While a threshold is dragged, only the plots and the count follow it. */
  setLimit(key, side, value, isFinal) {
    this.selection.setLimit(key, side, value);
    if (isFinal) return this.changeSelection({});
    this.view.judge();
    drawSelectionBar(this.selection, this.view);
    this.plots.draw();
  }

  changeSelection(choices) {
    Object.assign(this.selection, choices);
    this.selection.save();
    this.view.judge();
    this.draw();
  }

  listen() {
    const on = (id, type, act) => byId(id).addEventListener(type, (event) => act(event.target));
    on("auto", "change", (box) => this.changeSelection({ auto: box.checked }));
    on("keep-flagged", "change", (box) => this.changeSelection({ keepFlagged: box.checked }));
    on("clear-limits", "click", () => this.changeSelection({ limits: [] }));
    on("copy", "click", () => copyCommand());
    on("axis", "change", (menu) => this.changeView({ chosenAxis: menu.value, zoom: null }));
    on("more", "change", (box) => this.changeView({ showsMore: box.checked }));
    on("unzoom", "click", () => this.zoom(null));
    on("ungroup", "click", () => this.showGroup(null));
    on("previous", "click", () => this.step(-1));
    on("next", "click", () => this.step(1));
    on("follow", "change", (box) =>
      this.changeView({ movieName: this.view.movie?.movie, follows: box.checked }),
    );
    on("field", "change", (box) => byId("movie").classList.toggle("no-field", !box.checked));
    for (const id of ["micrograph", "spectrum"])
      on(id, "click", () => byId("movie").classList.toggle("large"));
    addEventListener("resize", () => this.plots.draw());
    addEventListener("keydown", (event) => this.pressKey(event));
  }

  pressKey(event) {
    const isTyping = event.target.matches("select, input:not([type=checkbox])");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      n: () => this.changeView({ follows: true }),
      f: () => byId("field").click(),
      l: () => byId("micrograph").click(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

/** A page from a plain web server may not use the clipboard. There the marked text is left for Ctrl+C. */
function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  navigator.clipboard?.writeText(byId("command").textContent).catch(() => {});
}

const job = new Job();
let page = null;

async function poll() {
  try {
    // A file that is being replaced, or a server that is away, is tried again at the next poll.
    const moviesChanged = await job.refresh().catch(() => false);
    if (job.status) (page ??= new Page(job)).update(moviesChanged);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

poll();
