"use strict";

const BOX_HEIGHT = 36;
const CHARACTER_WIDTH = 6.7;
const LONGEST_LABEL = 34;
const MARKS = ["removed", "added", "host"];
const SMALLEST_LEGIBLE_SCALE = 0.62;

function shorten(text) {
  return text.length > LONGEST_LABEL ? "\u2026" + text.slice(1 - LONGEST_LABEL) : text;
}

function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function curve(points) {
  const [first, ...bends] = points;
  const last = bends.pop();
  const arcs = bends.map((bend, index) => {
    const next = bends[index + 1] ?? last;
    return `Q${bend.x} ${bend.y} ${(bend.x + next.x) / 2} ${(bend.y + next.y) / 2}`;
  });
  return `M${first.x} ${first.y}${arcs.join("")}L${last.x} ${last.y}`;
}

/** dagre measures the boxes alone, and a long edge may run outside them. */
function encloseEdges(layout, margin) {
  const points = layout.edges().flatMap((edge) => layout.edge(edge).points);
  const shift = points.reduce((most, { x }) => Math.max(most, margin - x), 0);
  const right = points.reduce((most, { x }) => Math.max(most, x + margin), layout.graph().width);
  for (const place of [...points, ...layout.nodes().map((id) => layout.node(id))]) place.x += shift;
  layout.graph().width = right + shift;
}

/** One figure. A box is a port, a node or a group; a closed group stands for all inside it. */
class Figure {
  constructor(element) {
    Object.assign(this, JSON.parse(element.querySelector("script").textContent));
    this.canvas = element.querySelector(".canvas");
    this.svg = element.querySelector("svg");
    this.details = element.querySelector(".details");
    this.boxes.forEach((box, id) => Object.assign(box, { id, open: false, counts: {}, size: 0 }));
    for (const node of this.boxes.filter((box) => box.kind === "node")) {
      for (const group of this.groupsAround(node)) {
        group.size += 1;
        group.counts[node.mark] = (group.counts[node.mark] ?? 0) + 1;
        group.flagged ||= node.flagged;
      }
    }
    const actions = {
      "-": () => this.zoom(this.scale / 1.25),
      "+": () => this.zoom(this.scale * 1.25),
      fit: () => this.zoom(Math.min(this.fittingScale(), this.canvas.clientHeight / this.height)),
      reset: () => this.reset(),
    };
    for (const button of element.querySelectorAll("button")) button.onclick = actions[button.name];
    element.querySelector("input").onkeydown = (event) => {
      if (event.key === "Enter") this.search(event.target.value);
    };
    this.canvas.onpointermove = (event) => {
      if (event.buttons === 1) this.canvas.scrollBy(-event.movementX, -event.movementY);
    };
    this.reset();
  }

  /** Outermost first. */
  groupsAround(box) {
    const parent = this.boxes[box.parent];
    return parent ? [...this.groupsAround(parent), parent] : [];
  }

  shownAs(box) {
    return this.groupsAround(box).find((group) => !group.open) ?? box;
  }

  reset() {
    for (const box of this.boxes) box.open = false;
    this.selected = null;
    this.details.textContent = "";
    this.render();
    this.zoom(Math.max(this.fittingScale(), SMALLEST_LEGIBLE_SCALE));
    this.canvas.scrollTo((this.canvas.scrollWidth - this.canvas.clientWidth) / 2, 0);
  }

  fittingScale() {
    return Math.min(1, this.canvas.clientWidth / this.width);
  }

  zoom(scale) {
    this.scale = scale;
    this.svg.setAttribute("width", Math.floor(this.width * scale));
    this.svg.setAttribute("height", Math.floor(this.height * scale));
  }

  /** Each search goes on from the last match. */
  search(text) {
    const wanted = text.toLowerCase();
    const matches = this.boxes.filter(
      (box) => box.name !== null && `${box.title} ${box.name}`.toLowerCase().includes(wanted),
    );
    const next = matches.find((box) => box.id > (this.selected?.id ?? -1)) ?? matches[0];
    if (next) this.reveal(next);
    else this.details.textContent = "Nothing has that name.";
  }

  reveal(box) {
    for (const group of this.groupsAround(box)) group.open = true;
    this.select(box);
    this.centre(box);
  }

  select(box) {
    this.selected = box;
    this.details.textContent = box.details.join("\n");
    this.render();
  }

  toggle(group) {
    group.open = !group.open;
    this.render();
    this.centre(group);
  }

  centre(box) {
    const { x, y, height } = this.layout.node(box.id);
    const { clientWidth, clientHeight } = this.canvas;
    const margin = Math.max((clientHeight - height * this.scale) / 2, 30);
    this.canvas.scrollTo(x * this.scale - clientWidth / 2, (y - height / 2) * this.scale - margin);
  }

  arrange(shown) {
    const layout = new dagre.graphlib.Graph({ compound: true });
    const side = 24 + 8 * this.wires.length;
    const nested = shown.some((box) => box.open);
    const ranksep = nested ? 36 : 30;
    layout.setGraph({ nodesep: 18, edgesep: 8, ranksep, marginx: side, marginy: 28 });
    for (const box of shown) {
      const letters = Math.max(shorten(box.title).length, shorten(box.caption).length * 0.88);
      layout.setNode(box.id, { width: letters * CHARACTER_WIDTH + 26, height: BOX_HEIGHT });
      if (box.parent !== null) layout.setParent(box.id, String(box.parent));
    }
    for (const ends of this.edges) {
      const [from, to] = ends.map((id) => this.shownAs(this.boxes[id]).id);
      if (from !== to) layout.setEdge(from, to, {});
    }
    dagre.layout(layout);
    encloseEdges(layout, side);
    return layout;
  }

  render() {
    const shown = this.boxes.filter((box) => this.shownAs(box) === box);
    this.layout = this.arrange(shown);
    this.width = Math.max(this.layout.graph().width, 1);
    this.height = Math.max(this.layout.graph().height, 1);
    this.svg.replaceChildren();
    this.svg.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    this.zoom(this.scale ?? 1);
    for (const box of shown.filter((box) => box.open)) this.drawBox(box);
    for (const edge of this.layout.edges()) {
      draw(this.svg, "path", { class: "edge", d: curve(this.layout.edge(edge).points) });
    }
    this.wires.forEach((wire, lane) => this.drawWire(wire, lane));
    for (const box of shown.filter((box) => !box.open)) this.drawBox(box);
  }

  /** From a state output round the side of the graph, back to its input. */
  drawWire(ends, lane) {
    const [from, to] = ends.map((id) => this.layout.node(id));
    const gap = 7 + (lane % 4) * 4;
    const side = from.x + to.x < this.width ? 8 + 8 * lane : this.width - 8 - 8 * lane;
    const [bottom, top] = [from.y + BOX_HEIGHT / 2, to.y - BOX_HEIGHT / 2];
    const route = `M${from.x} ${bottom}v${gap}H${side}V${top - gap}H${to.x}V${top}`;
    draw(this.svg, "path", { class: "wire", d: `${route}m-4 -6l4 6l4 -6` });
  }

  drawBox(box) {
    const { x, y, width, height } = this.layout.node(box.id);
    const mark = box.mark ?? MARKS.find((each) => box.counts[each] === box.size);
    const states = [box.open && "open", box.flagged && "flagged", box === this.selected && "selected"];
    const shape = draw(this.svg, "g", {
      class: [box.kind, mark, ...states].filter(Boolean).join(" "),
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    });
    shape.onclick = () => (box.kind === "group" ? this.toggle(box) : this.select(box));
    const tally = MARKS.filter((each) => box.counts[each]).map((each) => `${box.counts[each]} ${each}`);
    draw(shape, "title", {}, [box.name ?? box.title, ...tally].join("\n"));
    draw(shape, "rect", { width, height, rx: box.kind.endsWith("put") ? height / 2 : 5 });
    if (box.open) {
      draw(shape, "text", { class: "heading", x: 6, y: 12 }, `\u2212 ${shorten(box.title)}`);
      return;
    }
    const opener = box.kind === "group" ? "+ " : "";
    draw(shape, "text", { x: width / 2, y: 15 }, opener + shorten(box.title));
    draw(shape, "text", { class: "caption", x: width / 2, y: 28 }, shorten(box.caption));
    if (box.flagged) draw(shape, "circle", { cx: width - 3, cy: 3, r: 6 });
    let start = 3;
    for (const each of MARKS.filter((each) => box.counts[each])) {
      const share = ((width - 6) * box.counts[each]) / box.size;
      draw(shape, "path", { class: `share ${each}`, d: `M${start} ${height - 3}h${share}` });
      start += share;
    }
  }
}

for (const section of document.querySelectorAll("section")) {
  const figures = [...section.querySelectorAll("figure")].map((element) => new Figure(element));
  for (const link of section.querySelectorAll("a[data-node]")) {
    link.onclick = () => {
      for (const figure of figures) {
        const box = figure.boxes.find((each) => each.name === link.dataset.node);
        if (box) figure.reveal(box);
      }
      section.scrollIntoView();
    };
  }
}
