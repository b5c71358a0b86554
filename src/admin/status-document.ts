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
  <p id="verdict" role="status"><span>Loading…</span></p>
  <p id="about" class="muted"></p>
  <form id="who" class="muted" method="post" action=".slashgate/sign-out" hidden>Signed in as <strong id="user"></strong> <button id="sign-out">Sign out</button></form>
</header>
<div id="alerts" role="alert"></div>
<main>
  <section id="charts" aria-label="Traffic in the last two minutes"></section>
  <section>
    <div class="bar">
      <h2>Services</h2>
      <input id="search" type="search" placeholder="Service or pod  ( / )" aria-label="Search services, pods and events" autocomplete="off">
    </div>
    <div id="list" class="scroll">
      <table>
        <thead><tr><th>Service<th>State<th>Endpoints<th class="number">Req/s<th class="number">Requests<th class="number">Failed<th class="number">Tunnels<th class="why">Why</thead>
        <tbody id="services"></tbody>
      </table>
    </div>
    <div id="more" class="muted"></div>
  </section>
  <section id="details">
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
