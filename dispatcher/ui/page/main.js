// Polls the local server while the tab is in view, and hands each answer to its part of the page.

import { drawJob, drawNoJob } from "./detail.js";
import { $, draw, el } from "./dom.js";
import { drawMembers, drawQueues } from "./fleet.js";
import { JobList } from "./jobs.js";

const list = new JobList();
const problems = new Map();
let fleet = { queues: [], notes: [] };
let chosenQueues = [];
let version = "";

async function get(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("`dispatcher ui` has stopped. Start it again, and open the new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function poll(refresh, milliseconds) {
  if (!document.hidden) {
    await refresh().then(() => problems.delete(refresh), (error) => problems.set(refresh, error.message));
    const notes = [...new Set([...problems.values(), ...fleet.notes])];
    draw($("notes"), notes, () => notes.map((note) => el("p", note)));
    $("pulse").textContent = problems.size ? "Stale" : "Live";
    $("pulse").dataset.tone = problems.size ? "Failed" : "Succeeded";
  }
  setTimeout(poll, milliseconds, refresh, milliseconds);
}

function chooseQueues(names) {
  list.queues = chosenQueues = names;
  drawQueues(fleet.queues, chosenQueues, chooseQueues);
}

async function refreshFleet() {
  fleet = await get("fleet");
  $("hub").textContent = `${fleet.hub} · ${fleet.scope}`;
  drawMembers(fleet.members);
  drawQueues(fleet.queues, chosenQueues, chooseQueues);
}

async function refreshJobs() {
  const answer = await get(`jobs?since=${version}`);
  version = answer.version;
  if (answer.jobs) list.jobs = answer.jobs;
  list.drawRows();
}

async function refreshDetail() {
  const { hash } = location;
  if (!hash) return drawNoJob("Choose a job to see its attempts, and why it is where it is.");
  const job = await get(`job?${hash.slice(1)}`).catch((error) => error);
  if (hash === location.hash) job instanceof Error ? drawNoJob(job.message) : drawJob(job);
}

addEventListener("hashchange", () => {
  list.drawRows();
  drawNoJob("Loading…");
  refreshDetail();
});
poll(refreshJobs, 1000);
poll(refreshFleet, 2000);
poll(refreshDetail, 2000);
