// @ts-check
// Two reference servers on one Redis, and Chromium. Everything listens on loopback.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

/** @type {(name: string) => string} */
function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run these tests with .ci/browser`);
  return value;
}

/** Starts a program, and gives its first line that has `ready`.
 * @type {(program: string, args: string[], env: Record<string, string>, ready: string) => Promise<string>} */
async function start(program, args, env, ready) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => child.kill("SIGKILL"));
  after(() => child.kill("SIGKILL"));
  for await (const line of createInterface(child.stdout)) {
    if (line.includes(ready)) return line;
  }
  throw new Error(`${program} did not start`);
}

/** @type {() => Promise<string>} */
async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  return String(port);
}

const redisPort = await freePort();
const redisArgs = ["--bind", "127.0.0.1", "--port", redisPort, "--save", ""];
await start(process.env.REDIS_SERVER ?? "redis-server", redisArgs, {}, "Ready to accept");

const fleet = {
  LISTEN: "127.0.0.1:0",
  REDIS_URL: `redis://127.0.0.1:${redisPort}`,
  TOKEN_KEYS: `test:${randomBytes(32).toString("base64")}`,
};
/** @type {() => Promise<string>} */
const startServer = async () => (await start(setting("SERVER"), [], fleet, "Listening")).replace("Listening on ", "");

/** Browsers keep `Secure` cookies for both ways to name this machine. */
export const serverA = (await startServer()).replace("127.0.0.1", "localhost");
export const serverB = await startServer();

const browser = await chromium.launch({ executablePath: setting("CHROMIUM"), args: ["--disable-quic"] });
after(() => browser.close());

/** A browser profile of its own, signed in through the form.
 * @type {(url: string, user: string, label: string, options?: import("playwright-core").BrowserContextOptions) => Promise<import("playwright-core").Page>} */
export async function signIn(url, user, label, options) {
  const page = await (await browser.newContext({ viewport: { width: 900, height: 620 }, ...options })).newPage();
  await page.goto(url);
  await page.getByLabel("Name").fill(user);
  await page.getByLabel("This device").fill(label);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("heading", { name: "Your devices" }).waitFor();
  return page;
}

/** @type {(page: import("playwright-core").Page, name: string) => Promise<unknown>} */
export const screenshot = (page, name) => page.screenshot({ path: `${setting("SCREENSHOTS")}/${name}.png` });
