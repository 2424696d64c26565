// Replays a group of samples step by step. Text goes in through textContent only.
const runs = JSON.parse(byId("groups").textContent);
const pickers = ["run", "group", "sample"].map(byId);
const [runPicker, groupPicker, samplePicker] = pickers;
const time = byId("time");
const STATE_LIMIT = 2.5;  // the value with the strongest colour; the key in viewer.html gives it
let timed = [];  // { element, moment }: what appears when the slider reaches its moment
let clocks = [];  // { element, moments }: for each sample, what to say at each moment
let timer = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const rounded = (x) => (x === null ? "none" : Number(x.toPrecision(3)));
const verdict = (sample) => ({ true: "right", false: "wrong" })[sample.correct];
const row = (className, label, content) => element("div", `row ${className}`, element("b", "", label), content);

function slot(token, state) {
  const made = element("span", "slot", element("code", "", token));
  if (state) {
    const stops = state.map((value, place) => {
      const strength = 100 * Math.min(1, Math.abs(value) / STATE_LIMIT);
      const colour = `color-mix(in srgb, var(${value > 0 ? "--warm" : "--accent"}) ${strength}%, transparent)`;
      return `${colour} 0 ${(100 * (place + 1)) / state.length}%`;
    });
    const strip = element("i", "state");
    strip.style.background = `linear-gradient(to right, ${stops})`;
    strip.title = state.join("  ");
    made.prepend(strip);
  }
  return made;
}

// Adds the chunk's steps to `moments`.
function chunkRows(chunk, number, moments) {
  const start = moments.length;
  const last = Math.max(-1, ...chunk.steps);
  for (let step = 0; step <= last; step++) moments.push(`chunk ${number}, step ${step + 1}`);

  const rows = [];
  if (chunk.slots) {
    const slots = chunk.slots.map((token, place) => slot(token, chunk.state?.[place]));
    rows.push(row("carried", "Carried", element("div", "", ...slots)));
  }
  if (chunk.observation) rows.push(row("observed", "Observed", element("pre", "", chunk.observation)));
  for (const made of rows) timed.push({ element: made, moment: start - 1 });

  const tokens = chunk.tokens.map((text, place) => {
    const step = chunk.steps[place];
    if (step < 0) return element("span", "given", text);
    const token = element("span", "token", text);
    token.style.setProperty("--share", step / (last || 1));
    token.title = `step ${step + 1}`;
    timed.push({ element: token, moment: start + step });
    return token;
  });
  return [...rows, row("chunk", `Chunk ${number}`, element("pre", "", ...tokens))];
}

function card(sample, index, group) {
  const moments = ["not begun"];
  const rows = sample.replay.flatMap((chunk, place) => chunkRows(chunk, place + 1, moments));
  const clock = element("output", "");
  clocks.push({ element: clock, moments });

  const facts = [`reward ${rounded(sample.reward)}`];
  if (group.step) facts.push(`advantage ${sample.advantage > 0 ? "+" : ""}${rounded(sample.advantage)}`);
  const head = element("div", "grade", element("b", "", `Sample ${index + 1}`));
  if (verdict(sample)) head.append(element("span", `verdict ${verdict(sample)}`, verdict(sample)));
  head.append(...facts.map((fact) => element("span", "", fact)), clock);

  const parts = Object.entries(sample.rewards).map(([name, value]) => `${name} ${rounded(value)}`);
  const cost = `${sample.forward_passes} forward passes. Rewards: ${parts.join(", ")}.`;
  const graded = element("details", "", element("summary", "", "Text and rewards"));
  graded.append(element("pre", "completion", sample.completion), element("p", "note", cost));
  return element("article", "", head, element("div", "chunks", ...rows), graded);
}

const currentGroup = () => runs[runPicker.selectedIndex].groups[groupPicker.selectedIndex];

function groupName(group, index) {
  const rewards = group.samples.map((sample) => sample.reward);
  const right = group.samples.filter((sample) => sample.correct).length;
  const place = group.step ? `Step ${group.step}` : `Held-out task ${index + 1}`;
  const when = group.source ? `${place}, ${group.source}` : place;
  if (!verdict(group.samples[0])) return `${when}: best reward ${rounded(Math.max(...rewards))}`;
  return `${when}: ${rewards.length > 1 ? `${right} of ${rewards.length} right` : verdict(group.samples[0])}`;
}

function offer(picker, names, chosen = 0) {
  picker.replaceChildren(...names.map((name) => new Option(name)));
  picker.selectedIndex = chosen < names.length ? chosen : 0;
}

// The pickers and the samples are always set together, from the pickers' positions.
function show([run, group, sample] = []) {
  pause();
  offer(runPicker, runs.map(({ name, carry }) => `${name} (carry: ${carry})`), run);
  offer(groupPicker, runs[runPicker.selectedIndex].groups.map(groupName), group);
  const { prompt, samples } = currentGroup();
  const names = samples.map((one, index) => `Sample ${index + 1}: reward ${rounded(one.reward)}`);
  offer(samplePicker, ["The whole group", ...names], sample);
  samplePicker.parentElement.hidden = samples.length === 1;
  remember();

  byId("prompt").textContent = Array.isArray(prompt)
    ? prompt.map((turn) => `${turn.role}: ${turn.content}`).join("\n")
    : prompt;
  [timed, clocks] = [[], []];
  const indices = samplePicker.selectedIndex ? [samplePicker.selectedIndex - 1] : [...samples.keys()];
  byId("samples").replaceChildren(...indices.map((index) => card(samples[index], index, currentGroup())));
  for (const entry of byId("key").children) entry.hidden = !byId("samples").querySelector(entry.dataset.if);
  time.max = Math.max(...clocks.map(({ moments }) => moments.length));
  time.value = time.max;
  showMoment();
}

// A long sample scrolls inside its card, to where tokens are being revealed.
function follow(chunks) {
  const top = chunks.querySelector(".token.fresh")?.offsetTop;
  const seen = top > chunks.scrollTop && top < chunks.scrollTop + 0.8 * chunks.clientHeight;
  if (top !== undefined && !seen) chunks.scrollTop = top - chunks.clientHeight / 3;
}

function showMoment() {
  const now = time.valueAsNumber;
  const end = Number(time.max);
  for (const { element, moment } of timed) {
    element.classList.toggle("masked", moment > now);
    element.classList.toggle("fresh", moment === now);
  }
  document.querySelectorAll(".chunks").forEach(follow);
  for (const { element, moments } of clocks) element.value = moments[now] ?? "";
  byId("clock").value = now === end ? `All ${end - 1} steps` : `Step ${now} of ${end - 1}`;
}

const positions = () => pickers.map((picker) => picker.selectedIndex);
const remember = () => history.replaceState(positions(), "");  // for the Back and Reload buttons

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

byId("play").onclick = () => {
  if (timer) return pause();
  if (time.value === time.max) time.value = 0;
  byId("play").textContent = "Pause";
  showMoment();
  timer = setInterval(() => {
    time.stepUp();
    showMoment();
    if (time.value === time.max) pause();
  }, Math.max(30, Math.min(400, 10000 / time.max)));
};
runPicker.onchange = groupPicker.onchange = () => show(positions().slice(0, 2));
samplePicker.onchange = () => show(positions());
time.oninput = showMoment;
window.onhashchange = remember;
show(history.state ?? []);
