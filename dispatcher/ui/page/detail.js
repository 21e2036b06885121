// One job: why it is where it is, and its attempts on a common axis of time.

import { $, badge, counted, draw, duration, el, now, percent, seconds } from "./dom.js";

// What a job does after each event. The other events change nothing.
const STATES = {
  Queued: "Queued", Resumed: "Queued", Stopped: "Queued", Suspended: "Suspended",
  Dispatched: "Starting", Adopted: "Starting", Running: "Running", Stays: "Running",
  Disrupted: "Recovering", Leaving: "Recovering", Succeeded: "Succeeded", Failed: "Failed",
};

const section = (title, ...content) => el("section", el("h3", title), content);

function obstacle({ cluster, message, remedy, permanent }) {
  return el(
    "li",
    cluster && el("strong", `${cluster}: `),
    message,
    permanent && [" ", badge(cluster ? "never here" : "waiting won't help", "Failed")],
    remedy && el("small.quiet", `What would help: ${remedy}`),
  );
}

function why({ reason, obstacles, outlook, note }) {
  const members = (outlook?.members ?? []).map((fit) => ({ message: "it fits", ...fit.obstacle, cluster: fit.cluster }));
  const reasons = outlook ? [...outlook.obstacles, ...members] : obstacles;
  const start = outlook?.estimatedStart && ` It may start in ${duration(seconds(outlook.estimatedStart) - now())}.`;
  return section(
    "Why",
    reasons.length ? el("ul.obstacles", reasons.map(obstacle)) : el("p", reason),
    outlook?.position && el("p", `Number ${outlook.position} in line in ${outlook.queue}.`, start),
    note && el("p.quiet", note),
  );
}

const warning = ({ subject, message, remedy }) => obstacle({ message: `${subject}: ${message}`, remedy });

function attemptsOf(history, end) {
  const attempts = new Map();
  let state = "Queued";
  history.forEach((entry, index) => {
    state = Object.hasOwn(STATES, entry.event) ? STATES[entry.event] : state;
    const next = history[index + 1];
    // The wait after a stop belongs to the attempt that it leads to.
    const number = entry.event === "Stopped" ? (next?.attempt ?? entry.attempt + 1) : entry.attempt;
    const attempt = attempts.get(number) ?? attempts.set(number, { number, stretches: [] }).get(number);
    if (state === "Starting" || state === "Running") attempt.cluster = entry.cluster;
    attempt.stretches.push({ state, from: seconds(entry.at), to: next ? seconds(next.at) : end });
  });
  return [...attempts.values()];
}

function timeline({ history, finished }) {
  const start = seconds(history[0].at);
  const end = Math.max(finished ? seconds(finished) : now(), seconds(history.at(-1).at));
  const stretch = ({ state, from, to }) =>
    el("i", {
      data: { tone: state },
      title: `${state} for ${duration(to - from)}`,
      style: { left: percent(from - start, end - start), width: percent(to - from, end - start) },
    });
  const lane = ({ number, cluster, stretches }) =>
    el("div.lane", el("span.clip", el("b", number), cluster ?? "waiting"), el("div.track", stretches.map(stretch)));
  const lost = history.reduce((sum, entry) => sum + (entry.lostSeconds ?? 0), 0);
  const span = `${duration(end - start)} in all${lost ? `, ${duration(lost)} of it lost to moves` : ""}`;
  return section("Attempts", attemptsOf(history, end).map(lane), el("small.quiet.axis", span));
}

function event({ at, event, cause, message, log, lostSeconds }) {
  const when = new Date(at);
  return el(
    "li",
    { data: { tone: Object.hasOwn(STATES, event) ? STATES[event] : "" } },
    el(
      "div.bar",
      el("strong", event),
      cause && cause !== event && badge(cause, ""),
      lostSeconds && el("span.quiet", `${duration(lostSeconds)} lost`),
      el("time.quiet.end", { title: when.toLocaleString() }, when.toLocaleTimeString([], { hourCycle: "h23" })),
    ),
    el("p", message),
    log && el("pre", log),
  );
}

export function drawJob(job) {
  const facts = [job.namespace, job.kind, job.queue && `queue ${job.queue}`, job.pods && counted(job.pods, "pod")];
  // A running job's last bar grows, but too slowly to redraw at each poll.
  const moment = job.finished ?? Math.floor(now() / 15);
  draw($("detail"), [job, moment], () => [
    el("div.bar", el("h2", job.name), el("span.end", badge(job.phase))),
    el("p.quiet", facts.filter(Boolean).join(" · ")),
    why(job),
    job.warnings.length > 0 && section("Warnings", el("ul.obstacles", job.warnings.map(warning))),
    job.history.length && [timeline(job), section("History", el("ol.events", job.history.map(event).reverse()))],
  ]);
}

export const drawNoJob = (words) => draw($("detail"), words, () => el("p.empty", words));
