// What the reader has chosen to look at, and the movies in that order. Every part of the page draws from it.
"use strict";

const GROUPINGS = { series: "tilt series", square: "grid square", opticsGroup: "optics group" };
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

class View {
  /** A key of `axes()`; empty for the first. */
  chosenAxis = "";
  /** {field, name} of the only group that is shown, or null. */
  group = null;
  /** [first, last] along the axis, or null for all. */
  zoom = null;
  showsMore = false;
  follows = true;
  movieName = "";

  constructor(job, selection) {
    this.job = job;
    this.selection = selection;
  }

  /** Call it when the movies have changed. */
  sortMovies() {
    const time = (row) => row.time ?? Number.MAX_VALUE;
    this.all = [...this.job.movies.values()].sort(
      (a, b) => time(a) - time(b) || (a.movie < b.movie ? -1 : 1),
    );
    this.shortName = nameShortener(this.all.map((row) => row.movie));
    this.known = this.job.status.measures.filter(({ key }) => this.all.some((row) => key in row));
    this.groupNames = {};
    for (const field of Object.keys(GROUPINGS)) {
      const names = [...new Set(this.all.map((row) => row[field]))].filter(Boolean);
      if (field === "opticsGroup") names.sort(compareNames);
      if (names.length > (field === "series" ? 0 : 1)) this.groupNames[field] = names;
    }
    this.arrange();
  }

  /** Call it when the axis or the group has changed. */
  arrange() {
    const group = this.group;
    this.rows = group ? this.all.filter((row) => row[group.field] === group.name) : this.all;
    const axes = this.axes();
    this.axis = this.chosenAxis in axes ? this.chosenAxis : Object.keys(axes)[0];
    this.x = this.positions();
    this.columns = new Map();
    this.judge();
  }

  /** Call it when the selection has changed. */
  judge() {
    const judged = (rows) => Uint8Array.from(rows, (row) => this.selection.state(row));
    this.states = judged(this.rows);
    const all = this.group ? judged(this.all) : this.states;
    this.keptCount = all.reduce((count, state) => count + (state === KEPT), 0);
  }

  /** The labels of the axes that these movies allow, the most useful first. */
  axes() {
    const axes = {};
    if (this.groupNames.series && this.all.some((row) => "tilt" in row)) axes.tilt = "tilt angle";
    // Times that are all alike, as after a copy, say nothing.
    if (this.all.length === 1 ? "time" in this.all[0] : this.all.at(-1)?.time - this.all[0]?.time >= 1) {
      axes.time = "time of acquisition";
    }
    axes.number = "movie number";
    for (const field of Object.keys(this.groupNames)) axes[field] = GROUPINGS[field];
    return axes;
  }

  /** Each row's place along the axis. The movies of a group are spread in time order about its number. */
  positions() {
    if (this.axis === "number") return Float64Array.from(this.rows, (_, index) => index + 1);
    if (!(this.axis in GROUPINGS)) return Float64Array.from(this.rows, (row) => row[this.axis] ?? NaN);
    const x = new Float64Array(this.rows.length).fill(NaN);
    const members = this.indicesByGroup(this.axis);
    this.groupNames[this.axis].forEach((name, number) => {
      const indices = members.get(name) ?? [];
      indices.forEach((index, rank) => (x[index] = number + 0.7 * ((rank + 0.5) / indices.length - 0.5)));
    });
    return x;
  }

  indicesByGroup(field, rows = this.rows) {
    const members = new Map();
    rows.forEach((row, index) => {
      if (!members.has(row[field])) members.set(row[field], []);
      members.get(row[field]).push(index);
    });
    return members;
  }

  /**
   * One figure of the rows: its `values`, with NaN for the unknown, and their `least` and `most`. `sorted` leaves
   * out the flagged movies, unless there are few others.
   */
  column(key) {
    if (!this.columns.has(key)) {
      const values = new Float64Array(this.rows.length);
      const unflagged = [];
      let [least, most] = [Infinity, -Infinity];
      this.rows.forEach((row, index) => {
        const value = (values[index] = row[key] ?? NaN);
        if (value < least) least = value;
        if (value > most) most = value;
        if (!row.flag) unflagged.push(value);
      });
      const sorted = sortedKnown(4 * unflagged.length > values.length ? unflagged : values);
      this.columns.set(key, { values, least, most, sorted });
    }
    return this.columns.get(key);
  }

  /** The figures that are plotted and listed. A CTF job has the density of the ice ring, but no other. */
  measures() {
    const isKnown = (key) => this.known.some((measure) => measure.key === key);
    const lacksIceRing = !isKnown("ice_ring");
    const isLimited = (key) => this.selection.limits.some((limit) => limit.key === key);
    const isShown = ({ key, isMain }) =>
      isMain || this.showsMore || (key === "ice_ring_density" && lacksIceRing);
    return this.job.status.measures.filter((m) => isLimited(m.key) || (isKnown(m.key) && isShown(m)));
  }

  get movie() {
    return (!this.follows && this.job.movies.get(this.movieName)) || this.rows.at(-1);
  }

  choose(row) {
    this.movieName = row.movie;
    this.follows = false;
  }

  /** Moves through the movies in the order of the axis: by angle within a tilt series, else by time. */
  step(steps) {
    let rows = this.rows;
    if (this.axis === "tilt")
      rows = [...rows].sort((a, b) => compareNames(a.series, b.series) || a.tilt - b.tilt);
    const row = rows[Math.min(Math.max(rows.indexOf(this.movie) + steps, 0), rows.length - 1)];
    if (row) this.choose(row);
  }
}
