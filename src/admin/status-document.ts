// The status page's fixed parts. Its script, in src/page, fills them in.

/** `root` leads from the document to the page's routes. */
export const statusDocument = (root: string): string => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>slashgate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="${root}page/style.css">
<script type="module" src="${root}page/main.js"></script>
<header>
  <h1>slashgate</h1>
  <p id="context"></p>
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
    <p id="listing" class="muted"></p>
    <p id="pac" class="muted" hidden>A namespace is checked from its first use, or once you choose one of its services. This port is also an HTTP and SOCKS5 proxy: for Safari, or for names such as web.shop, set <code id="pac-url"></code> as the automatic proxy configuration.</p>
  </section>
  <section id="details">
    <h2 id="detail-title">Details</h2>
    <div id="detail" class="scroll" tabindex="0" aria-labelledby="detail-title"></div>
  </section>
  <section id="inspector">
    <div class="bar">
      <h2>Requests <span id="tail-state" class="muted">live</span></h2>
      <div id="capture"></div>
    </div>
    <p id="capture-problem" class="bad" role="alert"></p>
    <div id="tail">
      <div id="filters" class="actions">
        <input id="request-search" type="search" placeholder="Method, path, user or error" aria-label="Search requests" autocomplete="off">
        <select id="request-service" aria-label="Requests of the service"></select>
        <select id="request-status" aria-label="Requests with the status">
          <option value="">Any status<option value="failed">Failed<option>5xx<option>4xx<option>3xx<option>2xx<option value="101">Tunnels
        </select>
        <button id="pause">Pause</button>
        <a id="export" class="button" download="requests.har" aria-label="Export the list as HAR">HAR</a>
      </div>
      <p id="no-requests" class="muted"></p>
      <ol id="requests" class="scroll" tabindex="0" aria-label="Requests, newest first"></ol>
    </div>
    <div id="request" tabindex="-1" role="region" aria-label="The chosen request">
      <div id="request-head"></div>
      <div id="request-result" aria-live="polite"></div>
      <div id="request-parts"></div>
    </div>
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
<dialog id="replay" aria-labelledby="replay-title">
  <form>
    <h2 id="replay-title">Edit and replay</h2>
    <div class="actions">
      <input id="replay-method" aria-label="Method" size="7" required>
      <input id="replay-target" aria-label="Path and query" spellcheck="false" required>
    </div>
    <label for="replay-headers">Headers</label><textarea id="replay-headers" rows="7" spellcheck="false"></textarea>
    <label for="replay-body">Body</label><textarea id="replay-body" rows="8" spellcheck="false"></textarea>
    <p id="replay-note" class="muted"></p>
    <p id="replay-problem" class="bad" role="alert"></p>
    <div class="actions"><button id="replay-send">Send</button><button id="replay-cancel" type="button">Cancel</button></div>
  </form>
</dialog>
</html>
`;
