// Each page is a list of panels.

import { call, summary } from "./api.js";
import { Panel, button, facts, form, make, nothing, table, tinted } from "./dom.js";
import { Approvals, Denials, Timeline, hostsTable, leftOut, packagesTable } from "./panels.js";
import { plot } from "./plot.js";
import { count, duration, place, sandboxLink, size, status, when } from "./words.js";

const HOUR_MS = 3600000;
const SANDBOXES_SHOWN = 200;

// It is worked out anew each time that a query is sent.
const ago = (ms) => ({ toString: () => new Date(Date.now() - ms).toISOString() });

function panel(title, style, refresh, level) {
  const made = new Panel(title, style, level);
  made.refresh = (gateway) => refresh(made, gateway);
  return made;
}

function sandboxesPanel() {
  return panel("Sandboxes", "", (self, { sandboxes }) =>
    self.show(sandboxes, () => [
      table(
        [
          ["Name", "", (each) => sandboxLink({ sandbox: each.id, sandbox_name: each.name })],
          [
            "State",
            "",
            (each) => (each.quarantined ? tinted("bad", "quarantined") : status(each.state)),
          ],
          ["Tenant", "", (each) => each.tenant],
          [
            "Kind",
            "faint",
            (each) => [
              each.isolation ?? each.enforcement,
              each.mode === "observe" && tinted("warn", ", observing"),
            ],
          ],
          ["Since", "", (each) => when(each.created)],
        ],
        sandboxes.slice(-SANDBOXES_SHOWN).reverse(),
        "There is no sandbox.",
      ),
      sandboxes.length > SANDBOXES_SHOWN &&
        nothing(`These are the newest of ${count(sandboxes.length)}.`),
    ]),
  );
}

function alertsPanel(style) {
  const query = { type: "alert", since: ago(24 * HOUR_MS) };
  return panel("Alerts in the last day", style, async (self, { hasNews }) => {
    if (!hasNews) return;
    const { alerts, omitted } = await summary(query);
    self.show([alerts.reverse(), omitted], () => [
      table(
        [
          ["Last", "", (each) => when(each.last)],
          ["Sandbox", "", sandboxLink],
          [
            "What",
            "text",
            (each) => [
              tinted("warn", each.meaning),
              tinted(
                "faint",
                [place(each), each.detail].filter(Boolean).map((words) => ` · ${words}`),
              ),
            ],
          ],
        ],
        alerts,
        "There has been none.",
      ),
      leftOut(omitted),
    ]);
  });
}

export const overview = ({ role }) => [
  new Approvals(),
  role !== "auditor" && sandboxesPanel(),
  alertsPanel(role === "auditor" ? "wide" : ""),
  new Denials("Denied in the last hour", { since: ago(HOUR_MS) }),
  new Timeline("Live contacts", { type: "dns,connect,close,http,package,drop" }),
];

function describeSandbox(id, live, story) {
  return facts([
    [
      "State",
      live
        ? status(live.quarantined ? "quarantined" : live.state)
        : tinted("faint", "known from the log"),
    ],
    ["Id", id],
    ["Tenant", live?.tenant],
    ["Address", live?.address],
    ["Image", live?.image],
    ["Policy", live && `${live.policy}, ${live.mode}`],
    [
      "Labels",
      Object.entries(live?.labels ?? {})
        .map((pair) => pair.join("="))
        .join(", "),
    ],
    ["First record", story.first && when(story.first)],
    ["Last record", story.last && when(story.last)],
  ]);
}

const commandsTable = (commands) =>
  table(
    [
      ["Command", "text code", (each) => each.command ?? each.program],
      [
        "Outcome",
        "",
        (each) =>
          each.outcome === "exit"
            ? tinted(each.exit ? "bad" : "good", `exit ${each.exit}`)
            : status(each.outcome ?? "running"),
      ],
      ["Time", "number", (each) => each.outcome && duration(each.duration_ms ?? 0)],
    ],
    commands,
    "Postern has started no command in it.",
  );

export function sandbox(_, id) {
  const parts = [
    new Panel("Traffic", "wide"),
    new Panel("Hosts"),
    new Panel("Commands"),
    new Panel("Packages", "wide"),
  ];
  const [traffic, hosts, commands, packages] = parts;
  let story;
  const head = panel(
    id,
    "wide",
    async (self, { sandboxes, hasNews }) => {
      const live = sandboxes.find((each) => each.id === id);
      if (hasNews) story = await summary({ sandbox: id });
      self.heading.textContent = story.sandbox_name ?? id;
      self.show([live, story.last], () => [
        describeSandbox(id, live, story),
        leftOut(story.omitted),
      ]);
      traffic.show(story.traffic, plot);
      hosts.show(story.hosts, hostsTable);
      commands.show(story.commands, commandsTable);
      packages.show(story.packages, packagesTable);
    },
    "h1",
  );
  return [
    head,
    new Approvals(id),
    traffic,
    new Denials("Denied", { sandbox: id }),
    hosts,
    commands,
    packages,
    new Timeline("Timeline", { sandbox: id }),
  ];
}

export function packages(_, wanted = "") {
  const query = { type: "package", package: wanted, since: wanted ? undefined : ago(24 * HOUR_MS) };
  const field = make("input", {
    id: "package",
    type: "search",
    value: wanted,
    placeholder: "lodash, or npm:tar<7.5",
  });
  const search = new Panel("Find who fetched a package", "wide");
  search.show(null, () =>
    form("Name or range", field, "Find", (value) => {
      location.hash = `#/packages/${encodeURIComponent(value.trim())}`;
    }),
  );
  return [
    search,
    panel(wanted ? "Files" : "Fetched in the last day", "wide", async (self, { hasNews }) => {
      if (!hasNews) return;
      const found = await summary(query);
      self.show([found.packages, found.omitted], () => [
        packagesTable(found.packages),
        leftOut(found.omitted),
      ]);
    }),
    new Timeline("Requests", query),
  ];
}

function describeVerification(result) {
  if (!result) return nothing("Not checked yet.");
  if (result === "running") return nothing("Checking every record…");
  if (!result.verified)
    return make(
      "p",
      { class: "bad" },
      `Broken at ${result.file ?? "its start"}, line ${result.line ?? 1}: ${result.fault}`,
    );
  return facts([
    ["Chain and signatures", tinted("good", "verified")],
    ["Checked", when(result.checked)],
    ["Records", count(result.records)],
    ["Not signed yet", count(result.unsigned)],
    ["Pruned", result.pruned ? count(result.pruned) : undefined],
    ["Key", tinted("code", result.key)],
  ]);
}

export function log({ verify }) {
  const exporters = new Panel("Exporters", "wide");
  const state = panel(
    "The log",
    "wide",
    async (self) => {
      const now = await call("GET", "log");
      self.show(now, () =>
        facts([
          ["Writing", now.writable ? tinted("good", "works") : tinted("bad", "fails")],
          ["Last record", count(now.seq)],
          ["On disk", size(now.size)],
          ["Lost", now.lost ? tinted("bad", count(now.lost)) : "none"],
          ["Last signed", now.checkpoint && when(now.checkpoint.time)],
          ["Id", now.checkpoint && tinted("code", now.checkpoint.log)],
        ]),
      );
      exporters.show(now.exporters, (all) =>
        table(
          [
            ["Name", "", (each) => each.name],
            ["Type", "", (each) => each.type],
            ["Behind by", "number", (each) => count(each.behind)],
            [
              "State",
              "text",
              (each) => (each.failure ? tinted("bad", each.failure) : tinted("good", "delivering")),
            ],
          ],
          all,
          "The config names no exporter, so the log is on this host alone.",
        ),
      );
    },
    "h1",
  );
  const verification = panel("Verification", "wide", (self, { verified }) =>
    self.show(verified ?? null, (result) => [
      describeVerification(result),
      make(
        "p",
        {},
        button("verify", "Verify now", () => {
          verify();
        }),
      ),
      nothing(
        "This is the gateway's own word. For proof, run `postern log verify` with a checkpoint that was kept elsewhere.",
      ),
    ]),
  );
  return [
    state,
    verification,
    exporters,
    new Timeline("The gateway's own records", { type: "gateway,alert,prune" }),
  ];
}
