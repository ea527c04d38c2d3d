"use strict";
// Draws each heap's timeline and flame graph. Names are the user's text, so they only ever go into text nodes.

// The viewer's colours, which are Okabe and Ito's for colour-blind readers.
const PALETTE = ["#d55e00", "#0072b2", "#009e73", "#56b4e9", "#cc79a7", "#f0e442", "#e69f00"];
const DARK_SLOTS = [0, 1, 2];
const REST = "#909090";
const MARGIN = { left: 72, right: 6, top: 8, bottom: 22 };
const MIN_COLUMNS = 8;
const MOSTLY_WEIGHTS = 0.85;
const ROW_HEIGHT = 22;
const MIN_CALL_SHARE = 0.0005;

const colour = (slot) => PALETTE[slot] ?? REST;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function size(bytes) {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return unit ? `${(bytes / 1024 ** unit).toFixed(2)} ${" KMGT"[unit]}iB` : `${Math.round(bytes)} B`;
}

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const swatch = (fill) => element("i", { className: "swatch", style: `background: ${fill}` });

function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines.length;
  tip.replaceChildren(...lines.map((line) => element("div", {}, ...line)));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
}

function timeline(section, { seconds, isTime, bands, columns, coarseColumns, areBounds, curve }) {
  const [canvas, changesOnly] = [".timeline", ".changes"].map((name) => section.querySelector(name));
  const totals = columns.map((column) => sum(column ?? []));
  let [from, to] = [0, columns.length];
  let dragged = null;

  const width = () => canvas.clientWidth - MARGIN.left - MARGIN.right;
  const xOf = (column) => MARGIN.left + (width() * (column - from)) / (to - from);
  const columnAt = (x) => Math.max(from, Math.min(to, from + ((x - MARGIN.left) / width()) * (to - from)));

  function moment(column) {
    const [time, span] = [(seconds * column) / columns.length, (seconds * (to - from)) / columns.length];
    if (!isTime) return `${Math.round(time)}`;
    const [unit, length] = span >= 7200 ? ["h", 3600] : span >= 300 ? ["min", 60] : seconds >= 1 ? ["s", 1] : ["ms", 0.001];
    return `${(time / length).toFixed(Math.max(0, Math.min(6, 2 - Math.floor(Math.log10(span / length || 1)))))} ${unit}`;
  }

  // Several columns share a pixel, and the fullest of them is the one that is drawn.
  function fullestAt(x) {
    let fullest = Math.min(to - 1, Math.floor(columnAt(x)));
    for (let next = fullest + 1; next < columnAt(x + 1); next++) if (totals[next] > totals[fullest]) fullest = next;
    return fullest;
  }

  function draw() {
    const [pen, height] = [canvas.getContext("2d"), canvas.clientHeight - MARGIN.bottom];
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [ink, weak] = [canvas, section.querySelector(".weak")].map((part) => getComputedStyle(part).color);
    const points = curve.points.map(([time, bytes]) => [xOf((time / seconds) * columns.length), bytes]);
    const inView = totals.slice(from, to).filter(Boolean).sort((a, b) => a - b);
    const high = inView.at(-1) ?? 1;
    const [usual, weights] = [inView[Math.floor(inView.length / 10)] ?? 0, columns[(from + to) >> 1]?.[0] ?? 0];
    const floor = changesOnly.checked ? Math.min(usual, weights > MOSTLY_WEIGHTS * high ? weights : usual) : 0;
    const bottom = Math.max(0, floor - Math.max(high - floor, high / 1000) * 0.1);
    const curveTop = Math.max(0, ...points.map(([, bytes]) => bytes));
    const top = bottom + ((curveTop - bottom < 3 * (high - bottom) ? Math.max(high, curveTop) : high) - bottom) * 1.05;
    const yOf = (bytes) => height - ((height - MARGIN.top) * Math.max(0, bytes - bottom)) / (top - bottom);

    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = weak;
    for (let tick = 0; tick <= 4; tick++) {
      const [level, column] = [bottom + ((top - bottom) * tick) / 4, from + ((to - from) * tick) / 4];
      pen.textAlign = "right";
      // Where the labels would repeat, they count from the lowest.
      pen.fillText(tick && top - bottom < top / 16 ? `+${size(level - bottom)}` : size(level), MARGIN.left - 6, yOf(level) + 3);
      pen.textAlign = ["left", "center", "center", "center", "right"][tick];
      pen.fillText(moment(column), xOf(column), height + 15);
      pen.globalAlpha = 0.25;
      pen.fillRect(MARGIN.left, Math.round(yOf(level)), width(), 1);
      pen.globalAlpha = 1;
    }
    pen.beginPath();
    pen.rect(MARGIN.left, 0, width(), height);
    pen.clip();
    for (let x = MARGIN.left; x < MARGIN.left + width(); x++) {
      let below = 0;
      (columns[fullestAt(x)] ?? []).forEach((bytes, band) => {
        pen.fillStyle = colour(bands[band].colour);
        pen.fillRect(x, yOf(below + bytes), 1, yOf(below) - yOf(below + bytes));
        below += bytes;
      });
    }
    pen.fillStyle = ink;
    // Nothing is known between two readings, so they are not joined.
    points.forEach(([x, bytes]) => pen.fillRect(x - 1.5, yOf(bytes) - 1.5, 3, 3));
    if (dragged) {
      pen.globalAlpha = 0.2;
      pen.fillRect(dragged[0], 0, dragged[1] - dragged[0], height);
    }
    canvas.dataset.span = `${from}-${to}`;
  }

  canvas.onpointerdown = (event) => {
    dragged = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (dragged) return (dragged[1] = event.offsetX), draw();
    const column = fullestAt(event.offsetX);
    const [total, part] = column < coarseColumns || areBounds[column] ? ["Up to ", "about "] : ["", ""];
    const parts = (columns[column] ?? []).map((bytes, band) => bytes && [swatch(colour(bands[band].colour)), `${part}${size(bytes)}  ${bands[band].label}`]);
    showTip(event, [[element("b", {}, `${total}${size(totals[column])} around ${moment(column + 0.5)}`)], ...parts.filter(Boolean).reverse()]);
  };
  canvas.onpointerup = () => {
    const [left, right] = (dragged ?? [0, 0]).sort((a, b) => a - b);
    if (right - left > 4) {
      const [start, end] = [Math.floor(columnAt(left)), Math.ceil(columnAt(right))];
      from = Math.min(start, columns.length - MIN_COLUMNS);
      to = Math.max(end, from + MIN_COLUMNS);
    }
    dragged = null;
    draw();
  };
  canvas.ondblclick = () => (([from, to] = [0, columns.length]), draw());
  canvas.onpointerleave = (event) => showTip(event, []);
  changesOnly.onchange = draw;
  const sorted = totals.filter(Boolean).sort((a, b) => a - b);
  changesOnly.checked = sorted[Math.floor(sorted.length / 4)] > MOSTLY_WEIGHTS * sorted.at(-1);

  const shown = bands.filter((_, band) => columns.some((column) => column?.[band]));
  const entries = shown.map((band) => element(band.link ? "a" : "span", band.link ? { href: band.link } : {}, swatch(colour(band.colour)), band.label));
  if (curve.points.length) entries.push(element("span", {}, `▪ ${curve.label}`));
  if (coarseColumns) entries.push(element("span", { className: "weak" }, "Where the events are gone, each band is a floor, and the rest is grey."));
  section.querySelector(".legend").append(...entries);
  return draw;
}

function flameGraph(section, flames) {
  const [area, search, above, matches] = [".flame", ".search", ".above", ".matches"].map((name) => section.querySelector(name));
  const hint = matches.textContent;
  const trees = flames.map((calls) => {
    const way = [];
    return calls.map(([depth, bytes, blocks, name, slot, isOwn, link]) => {
      const parent = way[depth - 1];
      const call = { depth, bytes, blocks, name, slot, isOwn, link, parent, left: parent?.next ?? 0 };
      call.next = call.left;
      if (parent) parent.next += bytes;
      return (way[depth] = call);
    });
  });
  let widened = null;

  function bar(call, root) {
    const share = Math.min(1, call.bytes / root.bytes);
    const left = Math.max(0, (call.left - root.left) / root.bytes);
    const button = element("button", { className: search.value && !call.isMatch ? "faded" : "" }, share > 0.02 ? `${call.name}, ${size(call.bytes)}` : "");
    button.style = `left: ${100 * left}%; width: ${100 * share}%; top: ${call.depth * ROW_HEIGHT}px`;
    if (call.slot !== null) {
      // The libraries' frames are fainter, so that the user's own line stands out.
      button.style.background = call.isOwn ? colour(call.slot) : `color-mix(in srgb, ${colour(call.slot)} 40%, var(--page))`;
      if (call.isOwn) button.style.color = DARK_SLOTS.includes(call.slot) ? "#fff" : "#000";
    }
    button.ariaLabel = `${call.name}: ${size(call.bytes)} in ${call.blocks} block${call.blocks === 1 ? "" : "s"}`;
    button.onpointermove = (event) => showTip(event, [[button.ariaLabel], ...(call.link && call === root ? [["Click again for its line."]] : [])]);
    button.onclick = () => (call === root && call.link ? (location.hash = call.link) : ((widened = call), draw()));
    return button;
  }

  function draw() {
    const calls = trees[Number(above.checked)];
    const [root, wanted] = [widened ?? calls[0], search.value.toLowerCase()];
    let found = 0;
    for (const call of calls) {
      call.isMatch = call.depth > 0 && call.name.toLowerCase().includes(wanted);
      call.isCounted = call.isMatch || call.parent?.isCounted;
      if (call.isMatch && !call.parent.isCounted) found += call.bytes;
    }
    const overlaps = (call) => call.left < root.left + root.bytes && root.left < call.left + call.bytes;
    const shown = calls.filter((call) => overlaps(call) && (call.bytes >= MIN_CALL_SHARE * root.bytes || (wanted && call.isMatch)));
    area.replaceChildren(...shown.map((call) => bar(call, root)));
    area.style.height = `${Math.max(0, ...shown.map((call) => call.depth + 1)) * ROW_HEIGHT}px`;
    matches.textContent = wanted ? `${size(found)} of ${size(calls[0].bytes)} is under calls that match.` : hint;
  }

  area.onpointerleave = (event) => showTip(event, []);
  search.oninput = draw;
  above.onchange = () => ((widened = null), draw());
  draw();
}

const timelines = [...document.querySelectorAll(".pictures")].map((section) => {
  const figures = JSON.parse(section.querySelector("script").textContent);
  flameGraph(section, figures.flames);
  return timeline(section, figures);
});
const redraw = () => timelines.forEach((draw) => draw());
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
document.getElementById("theme").onclick = () => {
  const style = document.documentElement.style;
  style.colorScheme = (style.colorScheme || (prefersDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark";
  redraw();
};
onhashchange = () => document.querySelector(":target details")?.setAttribute("open", "");
onresize = prefersDark.onchange = redraw;
redraw();
