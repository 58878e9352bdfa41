// Drives the dashboard in headless Chromium: node browser.mjs SCENE URL. SCREENSHOTS names a folder to save pictures in.
import assert from "node:assert/strict";
import axe from "axe-core";
import puppeteer from "puppeteer-core";

const [scene, url] = process.argv.slice(2);
const browser = await puppeteer.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  args: ["--no-sandbox", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage();
page.setDefaultTimeout(90_000);
/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(String(error)));
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("request", (sent) => sent.url().startsWith(new URL(url).origin) || sent.url().startsWith("data:") || complaints.push(sent.url()));

/** @type {(selector: string, text: string) => Promise<unknown>} */
const shows = (selector, text) =>
  page
    .waitForFunction((where, wanted) => [...document.querySelectorAll(where)].some((found) => found.textContent.includes(wanted)), {}, selector, text)
    .catch(async () => assert.fail(`${selector} lacks ${text}: ${await page.evaluate(() => document.body.innerText)}`));

/** @param {string} selector */
async function tabTo(selector) {
  for (let presses = 0; !(await page.evaluate((wanted) => document.activeElement.matches(wanted), selector)); presses++) {
    assert(presses < 100, `the keyboard does not reach ${selector}`);
    await page.keyboard.press("Tab");
  }
}

/** @param {string} name */
async function looksRight(name) {
  for (const [scheme, width] of /** @type {const} */ ([["dark", 1400], ["light", 360], ["light", 1400]])) {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.setViewport({ width, height: 900 });
    await page.waitForResponse((reply) => reply.url().includes("overview"));
    await page.evaluate(axe.source);
    const faults = await page.evaluate("axe.run().then((found) => found.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`))");
    assert.deepEqual(faults, [], `${name}, ${scheme}, ${width}`);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} overflows at ${width}`);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${scheme}-${width}.png` });
  }
}

const scenes = {
  async small() {
    const lobby = '[aria-label="Fleet default/lobby"]';
    await shows('[aria-label="Fleet default/demo"]', "Wants 3: 0 Allocated and a buffer of 3");
    await shows('[aria-label="Fleet default/broken"] .failure', "no executable file");
    await shows('[aria-label="Fleet default/broken"] .rollout:not([hidden])', "0 of 1");
    await shows("#endings", "The game exited with code 1");
    assert(!page.url().includes("token"));

    await tabTo(".decisions");
    await page.keyboard.press("Enter");
    await shows("dialog[open]", "Scaling fleet demo from 0 to 3");
    await page.keyboard.press("Escape");
    await tabTo(`${lobby} input`);
    await page.keyboard.type("4\n");
    await shows(lobby, "3 Ready");
    await tabTo(`${lobby} .allocate`);
    await page.keyboard.press("Enter");
    await shows(`${lobby} .outcome`, "Allocated: lobby-");
    await shows(lobby, "2 Allocated");
    await looksRight("fleets");

    await tabTo("#search");
    await page.keyboard.type(process.env.PLAYING);
    await shows("#range", "1 to 1 of 1");
    await tabTo("#servers button");
    await page.keyboard.press("Enter");
    for (const text of ["1 of 8", "1 of 4: <b>ada</b>", "Ready for players", "<img src=x onerror=alert(1)>"]) await shows("#facts", text);
    await shows("#log", "<script>alert(2)</script>");
    assert.equal(await page.$$eval("b, img, dialog script", (found) => found.length), 0);
    await looksRight("server");
    await page.keyboard.press("Escape");
    assert(await page.evaluate(() => document.activeElement.matches("#servers button")));
  },

  async large() {
    await shows("#totals", "10,000 Ready");
    await shows("#range", "1 to 25 of 10,000");
    await page.click("#next");
    await shows("#range", "26 to 50");
    await page.click("#nodes button");
    await shows("#range", "1 to 25 of 100");
    assert((await page.$$eval("*", (found) => found.length)) < 1000, "the page grows with its servers");
    await looksRight("large");
  },
};

try {
  await page.goto(new URL(url).origin);
  await shows("#problem", "with its token");
  await page.goto("about:blank");
  complaints.length = 0;
  await page.goto(url);
  await scenes[scene]();
  assert.deepEqual(complaints, []);
} finally {
  await browser.close();
}
