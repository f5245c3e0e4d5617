// The tabs under the plots: the movies as a table or a gallery, their groups, the failures, and the job's facts.
"use strict";

const PAGE_ITEMS = 24;
const FILTERS = {
  all: () => true,
  kept: (_row, state) => state === KEPT,
  rejected: (_row, state) => state !== KEPT,
  flagged: (row) => Boolean(row.flag),
};

const cell = (content, attributes = {}) => element("td", attributes, content);
const numberCell = (text) => cell(text, { class: "number" });

function table(headings, rows) {
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("table", {}, head, element("tbody", {}, ...rows));
}

class Lists {
  tab = "movies";
  /** An empty key stands for the time. */
  order = { key: "", isDescending: true };
  /** The name at the top of a later page, which stays there as movies arrive; null on the first page. */
  anchor = null;

  constructor(view, actions) {
    Object.assign(this, { view, actions });
    byId("filter").addEventListener("change", () => this.change({}));
    byId("search").addEventListener("input", () => this.change({}));
    byId("page-back").addEventListener("click", () => this.turn(-PAGE_ITEMS));
    byId("page-on").addEventListener("click", () => this.turn(PAGE_ITEMS));
  }

  change(choices) {
    Object.assign(this, { anchor: null }, choices);
    this.draw();
  }

  turn(items) {
    this.change({ anchor: this.start + items > 0 ? this.names[this.start + items] : null });
  }

  draw() {
    const { job, groupNames } = this.view;
    const focused = document.activeElement?.dataset.focus;
    const tabs = { movies: "Movies", gallery: "Gallery" };
    for (const field of Object.keys(groupNames)) tabs[field] = `By ${GROUPINGS[field]}`;
    Object.assign(tabs, { failed: `Failed (${formatCount(job.failures.size)})`, job: "Job" });
    if (!(this.tab in tabs)) this.tab = "movies";
    const tabButton = ([tab, label]) =>
      element(
        "button",
        { "aria-pressed": tab === this.tab, "data-focus": `tab ${tab}`, click: () => this.change({ tab }) },
        label,
      );
    byId("tabs").replaceChildren(...Object.entries(tabs).map(tabButton));
    byId("list-controls").hidden = this.tab === "job";
    byId("filter-label").hidden = this.tab !== "movies" && this.tab !== "gallery";
    byId("list").replaceChildren(this.content());
    const successor = [...document.querySelectorAll("[data-focus]")].find(
      (node) => node.dataset.focus === focused,
    );
    successor?.focus({ preventScroll: true });
  }

  content() {
    if (this.tab === "movies") return this.movieTable();
    if (this.tab === "gallery")
      return element("div", { class: "gallery" }, ...this.pageOfMovies().map((row) => this.tile(row)));
    if (this.tab in GROUPINGS) return this.groupTable(this.tab);
    const { failures, status } = this.view.job;
    const pairs =
      this.tab === "failed"
        ? this.page([...failures.keys()].reverse()).map((movie) => [
            movie,
            failures.get(movie).replace(`${movie}: `, ""),
          ])
        : [...status.facts, ["Page", `relion_mc ${status.version}`]];
    const wrapped = (text) => cell(text, { class: "prose" });
    return table(
      [],
      pairs.map((pair) => element("tr", {}, ...pair.map(wrapped))),
    );
  }

  /** The names on the current page, among those that match the search. */
  page(names) {
    const sought = byId("search").value.trim().toLowerCase();
    this.names = sought ? names.filter((name) => name.toLowerCase().includes(sought)) : names;
    this.start = this.anchor === null ? 0 : Math.max(this.names.indexOf(this.anchor), 0);
    const shown = this.names.slice(this.start, this.start + PAGE_ITEMS);
    const end = this.start + shown.length;
    const range = `${formatCount(this.start + 1)}–${formatCount(end)} of ${formatCount(this.names.length)}`;
    setText("page-range", shown.length ? range : "none");
    byId("page-back").disabled = this.start === 0;
    byId("page-on").disabled = end === this.names.length;
    return shown;
  }

  pageOfMovies() {
    const { rows, states, job } = this.view;
    const { key, isDescending } = this.order;
    const passes = FILTERS[byId("filter").value];
    const chosen = rows.filter((row, index) => passes(row, states[index]));
    if (isDescending) chosen.reverse();
    const rank = (row) => (key in row ? (isDescending ? -row[key] : row[key]) : Number.MAX_VALUE);
    if (key) chosen.sort((a, b) => rank(a) - rank(b));
    return this.page(chosen.map((row) => row.movie)).map((name) => job.movies.get(name));
  }

  sortingHeading(key, label) {
    const isCurrent = this.order.key === key;
    const order = { key, isDescending: !isCurrent || !this.order.isDescending };
    const attributes = { class: key ? "number" : "" };
    if (isCurrent) attributes["aria-sort"] = this.order.isDescending ? "descending" : "ascending";
    const button = element(
      "button",
      { "data-focus": `sort ${key}`, click: () => this.change({ order }) },
      label,
    );
    return element("th", attributes, button);
  }

  /** The attributes of a node that stands for a movie. */
  movieAttributes(row) {
    const state = STATE_NAMES[this.view.selection.state(row)];
    return { class: state, "aria-current": row === this.view.movie, click: () => this.actions.choose(row) };
  }

  movieTable() {
    const { selection, shortName, groupNames } = this.view;
    const tilt = groupNames.series ? [{ key: "tilt", label: "tilt", unit: "°" }] : [];
    const measures = [...tilt, ...this.view.measures()];
    const line = (row) => {
      const name = element(
        "button",
        { title: row.movie, "data-focus": `movie ${row.movie}` },
        shortName(row.movie),
      );
      const reasons = selection.reasons(row).join("; ");
      const figures = element(
        "tr",
        this.movieAttributes(row),
        cell(formatTime(row.time, "{HH}:{mm}:{ss}")),
        cell(name),
        ...measures.map(({ key }) =>
          numberCell(key === "tilt" ? (row.tilt?.toFixed(1) ?? "") : formatFigure(row[key])),
        ),
      );
      const explanation = [
        cell("", { class: "reasons" }),
        cell(reasons, { class: "reasons", colspan: measures.length + 1 }),
      ];
      return reasons ? [figures, element("tr", this.movieAttributes(row), ...explanation)] : [figures];
    };
    const headings = measures.map((measure) => this.sortingHeading(measure.key, measureTitle(measure)));
    const all = [this.sortingHeading("", "Time"), element("th", {}, "Movie"), ...headings];
    return table(all, this.pageOfMovies().flatMap(line));
  }

  tile(row) {
    const frame = element("div");
    const fill = (detail) =>
      detail?.micrograph && frame.append(pictureNode(detail.micrograph, detail.key, "Micrograph"));
    loadDetail(row).then(fill);
    const attributes = { ...this.movieAttributes(row), title: row.movie, "data-focus": `movie ${row.movie}` };
    return element("button", attributes, frame, element("span", {}, this.view.shortName(row.movie)));
  }

  /** The share kept and the medians of each group, the newest first. Choosing one shows it alone. */
  groupTable(field) {
    const { all, selection, groupNames, group } = this.view;
    const members = this.view.indicesByGroup(field, all);
    const measures = this.view.measures();
    const steepest = all.reduce((most, row) => Math.max(most, Math.abs(row.tilt ?? 0)), 1);
    const line = (name) => {
      const rows = members.get(name).map((index) => all[index]);
      const kept = rows.filter((row) => selection.keeps(row)).length;
      const isCurrent = group?.field === field && group.name === name;
      const click = () => this.actions.showGroup(isCurrent ? null : { field, name });
      const meter = element(
        "span",
        { class: "meter" },
        element("span", { style: `width: ${(100 * kept) / rows.length}%` }),
      );
      return element(
        "tr",
        { "aria-current": isCurrent },
        cell(
          element("button", { "data-focus": `group ${name}`, title: "Show this group alone", click }, name),
        ),
        numberCell(`${formatCount(kept)} of ${formatCount(rows.length)}`),
        cell(field === "series" ? this.tiltStrip(rows, steepest) : meter),
        ...measures.map(({ key }) =>
          numberCell(formatFigure(quantile(sortedKnown(rows.map((row) => row[key])), 0.5))),
        ),
      );
    };
    const picture =
      field === "series" ? `Tilts, from −${Math.round(steepest)}° to ${Math.round(steepest)}°` : "";
    const heading = (text, kind = "number") => element("th", { class: kind }, text);
    const headings = [heading(`Medians by ${GROUPINGS[field]}`, ""), heading("Kept"), heading(picture, "")];
    headings.push(...measures.map((measure) => heading(measureTitle(measure))));
    return table(headings, this.page([...groupNames[field]].reverse()).map(line));
  }

  /** A mark for each tilt of a series, placed by its angle. A missing tilt leaves a gap. */
  tiltStrip(rows, steepest) {
    const mark = (row) => {
      const title = `${this.view.shortName(row.movie)} at ${row.tilt.toFixed(1)}°`;
      return element("i", {
        ...this.movieAttributes(row),
        title,
        style: `left: ${50 + (50 * row.tilt) / steepest}%`,
      });
    };
    return element("div", { class: "tilts" }, ...rows.filter((row) => "tilt" in row).map(mark));
  }
}
