// The list of jobs. Only the rows in view exist, so its length doesn't matter.

import { $, badge, counted, draw, duration, el, now, seconds } from "./dom.js";

const PHASES = ["Recovering", "Reserving", "Starting", "Running", "Queued", "Suspended", "Failed", "Succeeded"];
const ROW_HEIGHT = 46;
const SPARE_ROWS = 6;

export const addressOf = ({ namespace, kind, name }) => new URLSearchParams({ namespace, kind, name }).toString();

export class JobList {
  #jobs = null;
  #shown = [];
  #phase = null;
  #queues = [];

  constructor() {
    $("search").oninput = () => this.#filterAnew();
    $("viewport").onscroll = () => this.drawRows();
    new ResizeObserver(() => this.drawRows()).observe($("viewport"));
  }

  /** What needs attention comes first. Waiting jobs are oldest first, and the rest newest first. */
  set jobs(jobs) {
    for (const job of jobs) {
      job.words = [job.name, job.namespace, job.kind, job.queue, job.cluster, job.reasonCode].join(" ").toLowerCase();
      job.rank = PHASES.indexOf(job.phase);
      job.order = (seconds(job.finished ?? job.created) || 0) * (job.phase === "Queued" ? 1 : -1);
    }
    this.#jobs = jobs.sort((a, b) => a.rank - b.rank || a.order - b.order);
    this.#filter();
  }

  set queues(names) {
    this.#queues = names;
    this.#filterAnew();
  }

  drawRows() {
    const { scrollTop, clientHeight } = $("viewport");
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const jobs = this.#shown.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    const ages = jobs.map((job) => (job.created ? duration(Math.floor(now() - seconds(job.created))) : ""));
    const nothing = this.#jobs?.length ? "No job matches." : "No jobs yet. Try: dispatcher submit FILE";
    $("rows").style.height = `${this.#shown.length * ROW_HEIGHT}px`;
    draw($("rows"), [first, jobs, ages, location.hash, this.#jobs && nothing], () => [
      jobs.map((job, index) => row(job, first + index, ages[index])),
      this.#jobs && !jobs.length && el("p.empty", nothing),
    ]);
  }

  #filterAnew() {
    $("viewport").scrollTop = 0;
    this.#filter();
  }

  #filter() {
    const all = this.#jobs ?? [];
    const words = $("search").value.toLowerCase().split(/\s+/);
    const queues = new Set(this.#queues);
    const found = all.filter(
      (job) => (!queues.size || queues.has(job.queue)) && words.every((word) => job.words.includes(word)),
    );
    this.#shown = this.#phase ? found.filter((job) => job.phase === this.#phase) : found;
    const part = this.#shown.length < all.length ? `${this.#shown.length.toLocaleString()} of ` : "";
    $("count").textContent = part + counted(all.length, "job");
    const counts = PHASES.map((phase) => [phase, found.filter((job) => job.phase === phase).length]);
    draw($("phases"), [counts, this.#phase], () =>
      counts.filter(([phase, count]) => count || phase === this.#phase).map((each) => this.#chip(...each)),
    );
    this.drawRows();
  }

  #chip(phase, count) {
    const onclick = () => {
      this.#phase = this.#phase === phase ? null : phase;
      this.#filterAnew();
    };
    const properties = { data: { tone: phase, key: phase }, ariaPressed: phase === this.#phase, onclick };
    return el("button.badge", properties, phase, el("b", count.toLocaleString()));
  }
}

function row(job, index, age) {
  const href = `#${addressOf(job)}`;
  const style = { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` };
  return el(
    "a.row",
    { href, style, title: job.reason, data: { key: href }, ariaCurrent: href === location.hash },
    el("span", el("strong.clip", job.name), el("small.quiet.clip", `${job.namespace} · ${job.kind}`)),
    el("span", badge(job.phase)),
    el("span.clip", job.queue),
    el("span.clip", job.cluster ?? "–"),
    el(job.attempt > 1 ? "strong" : "span.quiet", job.attempt),
    el("span.quiet", age),
  );
}
