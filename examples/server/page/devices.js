// @ts-check
// The page holds no token and refreshes nothing: the cookies and the layer do that.

/** @typedef {{id: string, label: string, current: boolean, created_at: number, refreshed_at: number}} Device */

const LIST_INTERVAL_MS = 2000;
const UNREACHABLE = "The service is unavailable at the moment.";

/** @type {(selector: string, within?: ParentNode) => any} */
const find = (selector, within = document) => within.querySelector(selector);
const form = find("#signed-out");
const notice = find("#notice");

/** Open while signed in. The server cuts it when the session ends. @type {EventSource | undefined} */
let events;
let shownDevices = "";
/** Counts sign-ins and sign-outs here, so that an answer from before one is ignored. */
let epoch = 0;

/** @type {(method: string, path: string, body?: object) => Promise<Response>} */
function call(method, path, body) {
  const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return fetch(path, options).catch(() => new Response(null, { status: 503 }));
}

async function load() {
  const began = epoch;
  const answers = await Promise.all([call("GET", "/me"), call("GET", "/sessions")]);
  const bodies = answers.every((answer) => answer.ok) && (await Promise.all(answers.map((answer) => answer.json())));
  if (began !== epoch) return;
  if (bodies) showDevices(bodies[0].sub, bodies[1]);
  else if (answers.some((answer) => answer.status === 401)) showSignIn(events ? "This device was signed out." : "");
  else notice.textContent = UNREACHABLE;
}

/** @param {string} message */
function showSignIn(message) {
  epoch += 1;
  events?.close();
  events = undefined;
  notice.textContent = message;
  find("#signed-in").hidden = true;
  form.hidden = false;
}

/** @param {string} subject @param {Device[]} devices */
function showDevices(subject, devices) {
  if (!events || events.readyState === EventSource.CLOSED) {
    events = new EventSource("/events");
    events.onerror = () => events?.readyState === EventSource.CONNECTING && load();
  }
  if (notice.textContent === UNREACHABLE) notice.textContent = "";
  form.hidden = true;
  find("#signed-in").hidden = false;
  find("#subject").textContent = subject;
  find("#logout-others").disabled = devices.length < 2;
  // Rebuilding an unchanged list would take the keyboard's focus away.
  if (shownDevices === JSON.stringify(devices)) return;
  shownDevices = JSON.stringify(devices);
  find("#devices").replaceChildren(...devices.sort((a, b) => +b.current - +a.current).map(row));
}

/** @type {(device: Device) => DocumentFragment} */
function row(device) {
  /** @type {(seconds: number) => string} */
  const when = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const refreshed = device.refreshed_at > device.created_at ? `, refreshed ${when(device.refreshed_at)}` : "";
  const item = find("#device").content.cloneNode(true);
  find(".label", item).textContent = device.label || "Unnamed device";
  find(".badge", item).hidden = !device.current;
  find(".times", item).textContent = `Signed in ${when(device.created_at)}${refreshed}`;
  find("button", item).onclick = () =>
    device.current ? signOut("/logout") : change("DELETE", `/sessions/${encodeURIComponent(device.id)}`);
  return item;
}

/** @type {(method: string, path: string, body?: object) => Promise<boolean>} */
async function change(method, path, body) {
  const answer = await call(method, path, body);
  const problem = answer.ok ? "" : await answer.json().then((error) => error.error_description, () => "try again");
  if (answer.ok) await load();
  notice.textContent = problem && `That did not work: ${problem}.`;
  return answer.ok;
}

/** @param {string} path */
async function signOut(path) {
  if (await change("POST", path)) showSignIn("You have signed out.");
}

function guessLabel() {
  /** @type {(names: string[]) => string | undefined} */
  const first = (names) => names.find((name) => navigator.userAgent.includes(name));
  const browser = first(["Firefox", "Edg", "Chrome", "Safari"])?.replace("Edg", "Edge") ?? "A browser";
  const system = first(["Android", "iPhone", "iPad", "Windows", "Mac", "Linux"]);
  return system ? `${browser} on ${system}` : browser;
}

form.elements.label.value = guessLabel();
form.onsubmit = async (/** @type {Event} */ event) => {
  event.preventDefault();
  epoch += 1;
  const signedIn = await change("POST", "/login/cookie", Object.fromEntries(new FormData(form)));
  if (signedIn && !form.hidden && !isSecureContext) {
    notice.textContent = "The browser did not keep the cookies. Open this page over HTTPS, or on localhost.";
  }
};
find("#logout-others").onclick = () => change("POST", "/logout-others");
find("#logout-all").onclick = () => signOut("/logout-all");
setInterval(() => form.hidden && load(), LIST_INTERVAL_MS);
load();
