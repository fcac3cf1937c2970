import assert from "node:assert/strict";
import { test } from "node:test";
import { screenshot, serverA, serverB, signIn } from "./harness.js";

const signedOut = (page, message) => page.getByRole("status").filter({ hasText: message }).waitFor();
const cookieNames = async (page) => (await page.context().cookies()).map((cookie) => cookie.name).sort();

test("a device that is ended from another drops out at once", async () => {
  const laptop = await signIn(serverA, "alice", "Firefox on Linux");
  const small = { viewport: { width: 380, height: 640 }, colorScheme: "dark" };
  const phone = await signIn(serverB, "alice", "Safari on iPhone", small);
  const phoneRow = laptop.getByRole("listitem").filter({ hasText: "Safari on iPhone" });
  await phoneRow.waitFor();
  await screenshot(laptop, "laptop");
  await screenshot(phone, "phone");

  // With its timer gone, only the cut event stream can tell the phone.
  await phone.addInitScript(() => (window.setInterval = () => 0));
  await Promise.all([phone.waitForResponse("**/events"), phone.reload()]);
  await phoneRow.getByRole("button", { name: "Sign out" }).click();
  await signedOut(phone, "This device was signed out.");
  await screenshot(phone, "phone-signed-out");

  assert.deepEqual(await cookieNames(phone), []);
  await phoneRow.waitFor({ state: "detached" });
  assert.equal(await laptop.getByRole("listitem").count(), 1);
});

test("signing out the others, and then everywhere", async () => {
  const [first, second] = [await signIn(serverA, "bob", "First"), await signIn(serverB, "bob", "Second")];
  await second.getByRole("button", { name: "Sign out other devices" }).click();
  await signedOut(first, "This device was signed out.");

  const third = await signIn(serverA, "bob", "Third");
  await second.getByRole("button", { name: "Sign out everywhere" }).click();
  await signedOut(second, "You have signed out.");
  await signedOut(third, "This device was signed out.");
  assert.deepEqual(await cookieNames(second), []);
});

test("the cookies are hidden from scripts, and renew themselves", async () => {
  const page = await signIn(serverA, "renewing", "Laptop");
  assert.equal(await page.evaluate(() => document.cookie), "");

  await page.context().clearCookies({ name: "__Host-session" });
  await page.reload();
  await page.getByRole("listitem").waitFor();
  assert.deepEqual(await cookieNames(page), ["__Host-session", "__Host-session-refresh"]);
});

test("a page on another port cannot sign the user out, although SameSite lets the cookies go", async () => {
  const page = await signIn(serverA, "visiting", "Laptop");
  await page.goto(`${serverB.replace("127.0.0.1", "localhost")}/open`);
  await page.setContent(`<form method="post" action="${serverA}/logout"><button>Go</button></form>`);
  const [response] = await Promise.all([page.waitForResponse("**/logout"), page.getByRole("button").click()]);
  assert.match((await response.request().allHeaders()).cookie, /__Host-session=/);
  assert.equal(response.status(), 403);

  await page.goto(serverA);
  await page.getByRole("listitem").waitFor();
});

test("names and labels stay text", async () => {
  const [name, label] = ["<b>bold</b>", `<img src=x> ${"long".repeat(25)}`];
  const page = await signIn(serverA, name, label);
  assert.equal(await page.locator("#subject").textContent(), name);
  assert.equal(await page.locator(".label").textContent(), label);
  await screenshot(page, "untrusted-text");
});
