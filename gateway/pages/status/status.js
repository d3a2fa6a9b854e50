// Polls status.json while the page is visible. Everything from the server becomes a text node, never markup.

const WINDOW = 5; // readings that rates are taken over
const HISTORY = 60;
const readings = [];

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const number = (n) => (Number.isFinite(n) ? n.toLocaleString("en", n < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 }) : "–");
const percent = (share) => `${Math.round(100 * share)}%`;
const gibibytes = (bytes) => (bytes / 2 ** 30).toFixed(1);
const sum = (list) => list.reduce((a, b) => a + b, 0);
const keyOf = (model) => `${model.version}/${model.name}`;

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "hours"], [60, "minutes"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function percentile(share, counts, bounds) {
  let rest = share * sum(counts);
  for (const [i, count] of counts.entries()) {
    if (count > 0 && rest <= count) {
      const low = bounds[i - 1] ?? 0;
      return low + (((bounds[i] ?? low) - low) * rest) / count;
    }
    rest -= count;
  }
  return NaN;
}

// historyOf returns the model's readings since it was last loaded, oldest first.
function historyOf(model) {
  const history = [];
  for (const reading of readings.toReversed()) {
    const earlier = reading.byKey.get(keyOf(model));
    if (!earlier || earlier.succeeded > (history[0] ?? model).succeeded) break;
    history.unshift({ ...earlier, at: reading.uptime_seconds });
  }
  return history;
}

const rate = (from, to) => (to.succeeded - from.succeeded) / (to.at - from.at);

function sparkline(history) {
  const rates = history.slice(1).map((reading, i) => rate(history[i], reading));
  const top = Math.max(1, ...rates);
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  line.setAttribute("points", rates.map((r, i) => `${120 - 2 * (rates.length - 1 - i)},${28 - (28 * r) / top}`).join(" "));
  svg.append(line);
  return svg;
}

function instanceLines(then, now) {
  const before = new Map(then.instances.map((i) => [i.name + i.device, i.busy_seconds]));
  const busy = now.instances.map((i) => ({ ...i, seconds: i.busy_seconds - before.get(i.name + i.device) }));
  const groups = Map.groupBy(busy, (i) => `${i.device}${i.pinned_to && `, cores ${i.pinned_to}`}${i.state === "up" ? "" : `: ${i.state}`}`);
  return [...groups].map(([where, group]) => {
    const use = sum(group.map((i) => i.seconds)) / group.length / (now.at - then.at);
    const up = group[0].state === "up";
    return element("div", up ? "" : "bad", `${group.length} × ${where}${up && use >= 0 ? `, ${percent(Math.min(1, use))} busy` : ""}`);
  });
}

function modelRow(model, bounds) {
  const history = historyOf(model);
  const [then, now] = [history.at(-1 - WINDOW) ?? history[0], history.at(-1)];
  const change = (field) => now[field] - then[field];
  const latencies = now.latencies.map((count, i) => count - then.latencies[i]);
  const cells = (...values) => values.map((value) => element("td", "", number(value)));
  return element("tr", "",
    element("td", "text", element("b", "", model.name), element("small", "", `version ${model.version} · ${model.backend}`)),
    element("td", "text", ...instanceLines(then, now)),
    ...cells(rate(then, now)),
    element("td", "", sparkline(history)),
    ...cells(percentile(0.5, latencies, bounds), percentile(0.99, latencies, bounds), change("queue_ms") / change("succeeded"), model.pending),
    element("td", "", number(change("batch_rows") / change("batches")), model.max_batch_size ? ` of ${model.max_batch_size}` : ""),
    ...cells(model.succeeded),
    element("td", change("failed") > 0 ? "bad" : "", number(model.failed)));
}

function deviceCard(device) {
  return element("div", "card", element("b", "", device.name), ` ${percent(device.utilization)}`,
    Object.assign(element("progress", ""), { value: device.utilization }),
    element("small", "", `${gibibytes(device.used_bytes)} of ${gibibytes(device.total_bytes)} GiB in use`));
}

function problemCards(status) {
  const card = (name, state, reason) => element("div", "card", element("b", "", name), ` ${state}`, element("pre", "", reason));
  const down = status.models.flatMap((model) =>
    [...new Set(model.instances.map((i) => i.reason).filter(Boolean))].map((reason) => card(model.name, "has instances down", reason)));
  return [...status.problems.map((p) => card(p.name, p.state === "READY" ? "failed to reload" : p.state.toLowerCase(), p.reason)), ...down];
}

// show leaves unchanged content alone, so that an error can be selected and copied.
function show(id, nodes) {
  const parent = document.getElementById(id);
  if (nodes.length !== parent.children.length || nodes.some((node, i) => !node.isEqualNode(parent.children[i]))) parent.replaceChildren(...nodes);
}

function headline(text, stale) {
  Object.assign(document.getElementById("server"), { textContent: text, className: stale ? "bad" : "" });
  document.body.className = stale ? "stale" : "";
}

async function refresh() {
  const status = await (await fetch("status.json", { signal: AbortSignal.timeout(10000) })).json();
  const gap = status.uptime_seconds - readings.at(-1)?.uptime_seconds;
  if (gap < 0 || gap > 15) readings.length = 0; // the server restarted, or the page was hidden
  readings.push({ ...status, byKey: new Map(status.models.map((model) => [keyOf(model), model])) });
  readings.splice(0, readings.length - HISTORY - 1);
  headline(`${status.version} · ${status.ready ? "ready" : "not ready"} · up ${duration(status.uptime_seconds)}`, false);
  show("devices", status.devices.map(deviceCard));
  show("problems", problemCards(status));
  const empty = element("tr", "", Object.assign(element("td", "text", "No model is loaded."), { colSpan: 11 }));
  show("models", status.models.length ? status.models.map((model) => modelRow(model, status.latency_bounds_ms)) : [empty]);
}

for (;;) {
  if (!document.hidden) await refresh().catch((error) => headline(`The server does not answer: ${error.message}`, true));
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
