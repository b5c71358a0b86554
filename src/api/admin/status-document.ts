// The status page's fixed parts. Its script, in src/page, fills them in.

export const STATUS_DOCUMENT = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>slashgate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="page/style.css">
<script type="module" src="page/main.js"></script>
<header>
  <h1>slashgate</h1>
  <p id="verdict" role="status">Loading…</p>
  <p id="about" class="muted"></p>
  <form id="who" class="muted" method="post" action=".slashgate/sign-out" hidden>Signed in as <strong id="user"></strong> <button id="sign-out">Sign out</button></form>
</header>
<div id="alerts" role="alert"></div>
<main>
  <section id="charts" aria-label="Traffic in the last two minutes"></section>
  <section>
    <div class="bar">
      <h2>Services</h2>
      <input id="search" type="search" placeholder="Search  ( / )" aria-label="Search services and events" autocomplete="off">
    </div>
    <div class="scroll">
      <table>
        <thead><tr><th>Service<th>Endpoints<th class="number">Req/s<th class="number">5xx/s<th class="number">Tunnels<th>Why</thead>
        <tbody id="services"></tbody>
      </table>
    </div>
    <p id="more" class="muted"></p>
  </section>
  <section>
    <h2 id="detail-title">Details</h2>
    <div id="detail" class="scroll" tabindex="0" aria-labelledby="detail-title"></div>
  </section>
  <section>
    <h2>Events <span id="feed" class="muted"></span></h2>
    <ol id="events" class="scroll" tabindex="0" aria-label="Events, newest first"></ol>
  </section>
  <section>
    <h2><label for="url">Try a URL</label></h2>
    <form id="try" class="bar">
      <input id="url" placeholder="/namespaces/default/services/web:http/proxy/healthz" autocomplete="off" spellcheck="false" required>
      <button value="explain">Explain</button>
      <button value="probe">Probe</button>
      <button value="open">Open</button>
    </form>
    <dl id="answer" aria-live="polite"></dl>
  </section>
</main>
</html>
`;

export const STATUS_STYLE = `
:root {
  color-scheme: light dark;
  --card: light-dark(#fff, #171b21); --line: light-dark(#d8dee4, #313842); --muted: light-dark(#59636e, #9aa4af);
  --link: light-dark(#0b5cc4, #6cb0ff); --good: light-dark(#17733a, #57d17c); --partial: light-dark(#8a5a00, #e5b143); --bad: light-dark(#c2202c, #ff8a84);
}
* { box-sizing: border-box }
body { font: 14px/1.5 system-ui, sans-serif; margin: 0 auto; padding: 1rem 1.5rem; max-width: 96rem; background: light-dark(#f4f6f8, #0e1116) }
header { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: baseline; margin-bottom: 1rem }
h1 { font-size: 1.35rem } h2 { font-size: 1rem; margin: 0 0 .5rem } h1, p, figure, dd, ol { margin: 0 }
#verdict { font-size: 1.1rem; font-weight: 600 } #about { margin-left: auto }
#alerts p { border: 1px solid var(--bad); color: var(--bad); border-radius: 8px; padding: .5rem 1rem; margin-bottom: 1rem }
main { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 1rem }
main > section:not(#charts), figure { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: .8rem 1rem }
#charts { grid-column: 1 / -1; display: grid; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)); gap: 1rem }
figure strong { display: block; font-size: 1.5rem; font-variant-numeric: tabular-nums }
svg { display: block; width: 100%; height: 2.75rem; overflow: visible; border-bottom: 1px solid var(--line) }
polyline { fill: none; stroke: var(--link); stroke-width: 1.75; vector-effect: non-scaling-stroke }
.bad polyline { stroke: var(--bad) }
.bar { display: flex; flex-wrap: wrap; gap: .5rem; align-items: baseline; justify-content: space-between; margin-bottom: .5rem }
input, button { font: inherit; padding: .3rem .6rem; color: inherit; background: none; border: 1px solid var(--line); border-radius: 6px }
button { cursor: pointer } #url { flex: 1; min-width: 12rem }
.scroll { max-height: 22rem; overflow: auto }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .35rem .5rem; border-top: 1px solid var(--line); vertical-align: top; white-space: nowrap }
th { position: sticky; top: 0; background: var(--card); border: 0 } td:last-child { white-space: normal; width: 100%; min-width: 10rem }
tr:has([aria-current]) { background: light-dark(#eef4fc, #1d2836) }
.number { text-align: right; font-variant-numeric: tabular-nums }
a { color: var(--link) } :focus-visible { outline: 2px solid var(--link); outline-offset: -1px }
th, dt, figcaption, .muted { color: var(--muted); font-weight: 400; font-size: .85rem }
.good { color: var(--good) } .partial { color: var(--partial) } .bad { color: var(--bad) }
ol { padding: 0; list-style: none } li, article { border-top: 1px solid var(--line); padding: .35rem 0 }
li, article, dd, td:last-child, #detail p { overflow-wrap: anywhere }
.probe { margin: .25rem 0 0 1.1rem } .results { letter-spacing: 1px }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .15rem 1rem; margin: 0 }
@media (max-width: 60rem) { main { grid-template-columns: minmax(0, 1fr) } }
`;
