// The details of the time breakdown: the user's lines for each activity, and the layers and ops of compute.

const MAX_PROFILE_ROWS = 12;

function showLines({ lines = [], time = {}, wall_seconds: all }) {
  const activities = Object.keys(WORDS.colours)
    .filter((name) => time[name] > all * 0.0005 && lines.some((each) => each.activity === name))
    .sort((a, b) => time[b] - time[a]);
  find("#lines").hidden = !activities.length;
  fill(find("#activities"), activities.map((name) => {
    const own = lines.filter((each) => each.activity === name);
    const rest = time[name] - totalOf(own, "seconds");
    const details = keyed(name, element(
      "details", "",
      element("summary", "", element("b", "", name), ` ${duration(time[name])} `, element("small", "", shortPlace(own[0].location))),
      ...own.map((each) => lineRow(each, time[name])),
      rest > time[name] * 0.05 && keyed("rest", element("p", "soft", `${latency(rest)} was spent on other lines, or was not sampled.`)),
    ));
    details.open = Boolean(detailsOf(name)?.open); // a refresh must not close it
    return details;
  }));
}

const detailsOf = (activity) => find(`#activities [data-key="${activity}"]`);
const fullPlace = ({ file, line }) => (/^Cell In\[\d+\]$/.test(file) ? `${file}, line ${line}` : `${file}:${line}`);
const shortPlace = ({ file, line }) => fullPlace({ file: file.split("/").pop(), line });

function openActivity({ target }) {
  const details = detailsOf(target.closest(".key li, .bar span")?.dataset.key);
  if (!details) return;
  details.open = true;
  details.scrollIntoView({ block: "nearest" });
}

function lineRow({ location, code: source, seconds, callers = [] }, total) {
  const place = fullPlace(location);
  const from = callers.map((each) => `${shortPlace(each)} in ${each.function}`).join(", from ");
  return keyed(`${place} ${location.function}`, element(
    "div", "line",
    element("p", "", element("b", "", latency(seconds)), ` (${percent(seconds / total)}) `, code("", place), ` in ${location.function}`),
    source && keyed("code", element("pre", "", source)),
    from && keyed("callers", element("p", "soft", `Called from ${from}`)),
  ));
}

function showProfile({ profile }) {
  find("#profile").hidden = !profile;
  if (!profile) return;
  find("#profile p").textContent = `Shares of op time in the latest profile, taken ${duration(profile.at_seconds)} into the run.`;
  const rows = (parts, cells) => parts.slice(0, MAX_PROFILE_ROWS).filter((each) => each.share >= 0.005).map((each) => keyed(each.name, element(
    "tr", "",
    element("td", "", code("", each.name), " ", element("small", "", [each.kind, each.location && shortPlace(each.location)].filter(Boolean).join(", "))),
    shareCell(each.share),
    ...cells(each),
  )));
  const passes = ({ forward, backward }) => [forward, backward].map((each) => element("td", "", forward + backward ? percent(each) : "–"));
  fill(find("#layers tbody"), rows(profile.layers, passes));
  fill(find("#ops tbody"), rows(profile.ops, () => []));
}

function shareCell(share) {
  const bar = element("i");
  Object.assign(bar.style, { width: percent(share), background: WORDS.colours.compute });
  return element("td", "share", percent(share), bar);
}
