export const STATUS_STYLE = `
:root {
  color-scheme: light dark;
  --card: light-dark(#fff, #171b21); --line: light-dark(#d8dee4, #313842); --muted: light-dark(#59636e, #9aa4af);
  --well: light-dark(#f4f6f8, #0e1116);
  --link: light-dark(#0b5cc4, #6cb0ff); --good: light-dark(#17733a, #57d17c); --partial: light-dark(#8a5a00, #e5b143); --bad: light-dark(#c2202c, #ff8a84);
}
* { box-sizing: border-box }
body { font: 14px/1.5 system-ui, sans-serif; margin: 0 auto; padding: 1rem 1.5rem; max-width: 96rem; background: var(--well) }
header { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: baseline; margin-bottom: 1rem }
h1 { font-size: 1.35rem } h2 { font-size: 1rem; margin: 0 0 .5rem } h1, p, figure, dd, ol { margin: 0 }
#verdict span { font-size: 1.1rem; font-weight: 600 } #about { margin-left: auto }
.stale main { filter: grayscale(1); opacity: .6 }
#alerts p { border: 1px solid var(--bad); color: var(--bad); border-radius: 8px; padding: .5rem 1rem; margin-bottom: 1rem }
main { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 1rem }
main > section:not(#charts), figure { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: .8rem 1rem }
#charts { grid-column: 1 / -1; display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: 1rem }
figure { display: flex; flex-direction: column; min-width: 0 } figure svg { margin-top: auto }
figure strong { display: block; font-size: 1.5rem; font-variant-numeric: tabular-nums }
svg { display: block; width: 100%; height: 2.75rem; overflow: visible; border-bottom: 1px solid var(--line) }
polyline { fill: none; stroke: var(--link); stroke-width: 1.75; vector-effect: non-scaling-stroke }
.bad polyline { stroke: var(--bad) }
.bar { display: flex; flex-wrap: wrap; gap: .5rem; align-items: baseline; justify-content: space-between; margin-bottom: .5rem }
input, button, select, textarea, .button { font: inherit; padding: .3rem .6rem; color: inherit; background: none; border: 1px solid var(--line); border-radius: 6px }
select { background: var(--card); max-width: 13rem } .button { text-decoration: none } button:disabled { opacity: .5; cursor: default }
button:enabled:hover, .button:hover { border-color: var(--muted) } button { cursor: pointer } #url { flex: 1; min-width: 12rem }
.scroll { max-height: 26rem; overflow: auto } #list { scroll-padding-top: 2.5rem }
#list :is(table, thead, tbody) { display: block } #list thead { position: sticky; top: 0; background: var(--card) }
#list tr { display: grid; grid-template-columns: minmax(0, 1fr) 6.4rem 5.6rem 3rem 4.7rem 3.8rem 3.6rem; gap: 0 .4rem; padding: .35rem .5rem }
tbody tr { border-top: 1px solid var(--line) } th, td { text-align: left; padding: 0 }
td.why { grid-column: 1 / -1 } th.why { position: absolute; clip-path: inset(50%) }
tr:has([aria-current]), #requests [aria-current] { background: light-dark(#eef4fc, #1d2836) }
.number { text-align: right; font-variant-numeric: tabular-nums }
.age { white-space: nowrap }
a { color: var(--link) } :focus-visible { outline: 2px solid var(--link); outline-offset: -1px }
th, dt, figcaption, .muted { color: var(--muted); font-weight: 400; font-size: .85rem }
.good { color: var(--good) } .partial { color: var(--partial) } .bad { color: var(--bad) } .unknown { color: var(--muted) }
ol { padding: 0; list-style: none } li, article { border-top: 1px solid var(--line); padding: .35rem 0 }
body { overflow-wrap: anywhere } .port { margin-top: .5rem } .port > p { margin-bottom: .35rem }
.probe { margin: .25rem 0 0 1.1rem } .results { letter-spacing: 1px }
dl { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: .15rem 1rem; margin: 0 }
code, pre, textarea, .headers tbody :is(th, td) { font: .8rem/1.5 ui-monospace, monospace }
#context:empty { display: none } #pac, #listing:not(:empty) { margin-top: .5rem }
.way { font-size: .85rem } .way button { padding: 0 .4rem } .way code, .command { user-select: all }
.actions { display: flex; flex-wrap: wrap; gap: .4rem; margin: .5rem 0 } .actions input:not([size]) { flex: 1; min-width: 9rem }
#inspector { grid-column: 1 / -1; display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); gap: 0 1.25rem; align-content: start; scroll-margin-top: .5rem }
#inspector > .bar, #capture-problem, .refused #tail { grid-column: 1 / -1 } #inspector > .bar, #inspector h2 { margin: 0 }
.refused :is(#capture, #filters, #request, #requests, #tail-state) { display: none } #request-search { flex-basis: 100% }
#capture { display: flex; gap: .6rem; align-items: baseline; flex-wrap: wrap; font-variant-numeric: tabular-nums }
[role=switch]::before { content: ""; display: inline-block; width: 1.7rem; height: 1rem; margin-right: .5rem; vertical-align: -.15rem; border-radius: 1rem;
  background: radial-gradient(circle at .5rem 50%, var(--card) .35rem, var(--muted) .4rem) }
[aria-checked=true]::before { background: radial-gradient(circle at 1.2rem 50%, var(--card) .35rem, var(--good) .4rem) }
#requests { max-height: 38rem } #requests li { padding: 0 } #requests a:hover { background: var(--well) }
#requests a { display: grid; grid-template-columns: minmax(3.2rem, max-content) minmax(0, 1fr) auto; gap: 0 .5rem; padding: .3rem .5rem; color: inherit; text-decoration: none; align-items: baseline }
.target, .remarks { overflow: hidden; text-overflow: ellipsis; white-space: nowrap } .remarks { grid-column: 2 / -1; font-size: .85rem }
#request { padding-top: .5rem; outline: none; scroll-margin-top: .5rem } h3 { font-size: 1rem; margin: 0 } h4, .headers thead th:first-child { font-size: .9rem; font-weight: 600; color: inherit; margin: .75rem 0 .25rem }
pre, .hint { margin: 0; padding: .5rem .7rem; background: var(--well); border-radius: 6px } .hint { margin-top: .5rem } pre { max-height: 18rem; overflow: auto; white-space: pre-wrap }
.bodies { display: grid; grid-template-columns: repeat(auto-fit, minmax(15rem, 1fr)); gap: 0 .75rem } .bodies > div { min-width: 0 }
.attempt { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 1fr) 4rem; gap: .75rem; align-items: baseline }
.track { display: flex; background: var(--well); overflow: hidden } .track span { height: .6rem; min-width: 2px; background: currentColor }
.headers { width: 100%; table-layout: fixed; border-collapse: collapse; margin-top: .75rem } .headers th:first-child { width: 26% }
.headers :is(th, td) { padding: .15rem .4rem; vertical-align: top; white-space: pre-wrap }
.added { background: light-dark(#e6f6ea, #12261a) } .removed { background: light-dark(#fdecec, #2d1719) } .changed { background: light-dark(#fdf4dc, #2a2312) }
dialog { width: min(46rem, 100%); background: var(--card); color: inherit; border: 1px solid var(--line); border-radius: 8px } dialog::backdrop { background: #0008 }
textarea { display: block; width: 100%; margin-bottom: .5rem; resize: vertical }
@media (max-width: 74rem) { main { grid-template-columns: minmax(0, 1fr) } }
@media (max-width: 60rem) { #inspector { grid-template-columns: minmax(0, 1fr) } #requests { max-height: 18rem } }
@media (max-width: 46rem) {
  body { padding: .75rem } #about { margin-left: 0 } main, #charts { gap: .6rem } #url { flex-basis: 100% } #try button { flex: 1 }
  main > section:not(#charts), figure { padding: .6rem .7rem } figure strong { font-size: 1.15rem } svg { height: 1.5rem }
  #list thead { position: absolute; clip-path: inset(50%); width: 1px; overflow: hidden }
  .headers tr { display: flex; flex-wrap: wrap } .headers th:first-child { width: 100% } .headers tr > :not(:first-child) { flex: 1; min-width: 0 }
  .headers .same td:last-child { display: none } .attempt { grid-template-columns: minmax(0, 1fr) 4rem; row-gap: 0 } .attempt > :first-child { grid-column: 1 / -1 }
  #list tr { display: flex; flex-wrap: wrap; gap: 0 .75rem } #list td:first-child, td.why { width: 100% }
  td[data-label]::before { content: attr(data-label) " " } td.number.muted { display: none }
}
`;
