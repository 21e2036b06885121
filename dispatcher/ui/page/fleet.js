// The members with their GPUs, and the queue tree.

import { $, badge, counted, draw, el, percent } from "./dom.js";

const USES = { used: "Used", reserved: "Reserved", free: "Free", reclaiming: "Being reclaimed", out: "Out of service" };
// Beyond these, a node is one small bar and not a cell for each GPU.
const MOST_DETAILED_NODES = 48;
const MOST_DETAILED_GPUS = 16;

function gpusOf(node) {
  if (node.state === "Reclaiming") return { reclaiming: node.total };
  if (node.state === "NotReady") return { out: node.total };
  const used = Math.min(node.used, node.total);
  const reserved = Math.min(node.reserved, node.total - used);
  return { used, reserved, [node.state === "Cordoned" ? "out" : "free"]: node.free };
}

function totals(nodes) {
  const sums = Object.fromEntries(Object.keys(USES).map((use) => [use, 0]));
  for (const node of nodes) for (const [use, count] of Object.entries(gpusOf(node))) sums[use] += count;
  return sums;
}

const present = (gpus) => Object.entries(gpus).filter(([, count]) => count);
const stack = (gpus) => present(gpus).map(([use, count]) => el(`i.${use}`, { style: { flexGrow: count } }));

function nodeView(node, detailed) {
  const gpus = gpusOf(node);
  const uses = present(gpus).map(([use, count]) => `${count} ${USES[use].toLowerCase()}`);
  const title = [node.name, node.spot && "spot", node.zone, ...uses].filter(Boolean).join(" · ");
  const cells = () => present(gpus).flatMap(([use, count]) => Array.from({ length: count }, () => el(`i.${use}`)));
  const whole = detailed && node.total <= MOST_DETAILED_GPUS;
  const look = `${whole ? "cells" : "stack"}${node.spot ? ".spot" : ""}`;
  return el(`div.node.${look}`, { title, role: "img", ariaLabel: title }, whole ? cells() : stack(gpus));
}

function memberView({ name, contact, message, marks, nodes, nodeCount }) {
  const connected = contact === "Connected";
  const total = nodes.reduce((sum, node) => sum + node.total, 0);
  const free = `${totals(nodes).free.toLocaleString()} of ${counted(total, "GPU")} free`;
  return el(
    `article.card.member${connected ? "" : ".silent"}`,
    el(
      "div.bar",
      el("h2.clip", { title: name }, name),
      badge(connected ? "Ready" : contact, connected ? "Succeeded" : contact === "Connecting" ? "" : "Failed"),
      marks.map((mark) => badge(mark, "Recovering")),
      el("span.quiet.end", connected && total ? free : counted(nodeCount, "node")),
    ),
    !connected && el("p.problem", message),
    el("div.nodes", nodes.map((node) => nodeView(node, nodes.length <= MOST_DETAILED_NODES))),
  );
}

export function drawMembers(members) {
  draw($("members"), members, () => members.map(memberView));
  const sums = totals(members.flatMap((member) => (member.contact === "Connected" ? member.nodes : [])));
  const shown = members.some((member) => member.nodes.length);
  draw($("legend"), [sums, shown], () => shown && [
    Object.entries(USES).map(([use, words]) => el("span", el(`i.${use}`), words, el("b", sums[use].toLocaleString()))),
    el("span", el("i.spot"), "Spot node"),
  ]);
}

function shareView({ resource, used, guaranteed, limit }) {
  const whole = Math.max(used.amount, guaranteed?.amount ?? 0, limit?.amount ?? 0);
  const own = Math.min(used.amount, guaranteed?.amount ?? Infinity);
  const unit = resource.endsWith("/gpu") ? "GPUs" : resource;
  return el(
    "span.share",
    { title: resource },
    el(
      "span.meter",
      el("i.used", { style: { width: percent(own, whole) } }),
      el("i.borrowed", { title: "Borrowed", style: { width: percent(used.amount - own, whole) } }),
      guaranteed && el("b", { style: { left: percent(guaranteed.amount, whole) } }),
    ),
    el(
      "span.bar.quiet",
      el("span.clip", `${used.text}${limit ? ` of ${limit.text}` : ""} ${unit}`),
      guaranteed && el("span.end", `${guaranteed.text} guaranteed`),
    ),
  );
}

/** Choosing a queue shows its jobs, and those of the queues below it. */
export function drawQueues(queues, chosen, choose) {
  const family = (index) => {
    const end = queues.findIndex((other, at) => at > index && other.depth <= queues[index].depth);
    return queues.slice(index, end < 0 ? undefined : end).map((queue) => queue.name);
  };
  const view = ({ name, depth, running, waiting, problem, shares }, index) =>
    el(
      `button.queue${depth ? ".child" : ""}`,
      {
        data: { key: name },
        ariaPressed: name === chosen[0],
        style: { marginLeft: `${Math.min(depth, 6) * 12}px` },
        onclick: () => choose(name === chosen[0] ? [] : family(index)),
      },
      el(
        "span.bar",
        el("strong.clip", { title: name }, name),
        el("span.quiet.end", `${running.toLocaleString()} run · ${waiting.toLocaleString()} wait`),
      ),
      shares.map(shareView),
      problem && el("span.problem", problem),
    );
  draw($("queues"), [queues, chosen], () => queues.map(view));
}
