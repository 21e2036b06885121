// All that comes from the hub enters the page here, as text nodes and properties, never as markup.

export const $ = (id) => document.getElementById(id);

/** `el("a.row", {href}, "text", child)`. Children that are null, false or empty are left out. */
export function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const part of parts.flat(2)) {
    if (part?.constructor === Object) {
      const { style, data, ...properties } = part;
      Object.assign(node, properties);
      Object.assign(node.style, style);
      Object.assign(node.dataset, data);
    } else if (part || part === 0) {
      node.append(part);
    }
  }
  return node;
}

const drawn = new WeakMap();

/** Redraws only when `data` differs, so that selections and tooltips outlast a poll. Focus outlasts a redraw. */
export function draw(parent, data, build) {
  const signature = JSON.stringify(data);
  if (drawn.get(parent) === signature) return;
  drawn.set(parent, signature);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...[build()].flat(2).filter(Boolean));
  if (focused) parent.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export const badge = (text, tone = text) => el("span.badge", { data: { tone } }, text);
export const seconds = (time) => Date.parse(time) / 1000;
export const now = () => Date.now() / 1000;
export const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function duration(total) {
  if (total < 9.95) return `${+Math.max(0, total).toFixed(1)}s`;
  if (total < 120) return `${Math.round(total)}s`;
  if (total < 7200) return `${Math.floor(total / 60)}m`;
  return total < 172800 ? `${Math.floor(total / 3600)}h` : `${Math.floor(total / 86400)}d`;
}
