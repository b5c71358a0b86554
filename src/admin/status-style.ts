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
input, button { font: inherit; padding: .3rem .6rem; color: inherit; background: none; border: 1px solid var(--line); border-radius: 6px }
button { cursor: pointer } #url { flex: 1; min-width: 12rem }
.scroll { max-height: 26rem; overflow: auto } #list { scroll-padding-top: 2.5rem }
table, thead, tbody { display: block } thead { position: sticky; top: 0; background: var(--card) }
tr { display: grid; grid-template-columns: minmax(0, 1fr) 6.2rem 5.6rem 3rem 4.7rem 3.8rem 3.6rem; gap: 0 .4rem; padding: .35rem .5rem }
tbody tr { border-top: 1px solid var(--line) } th, td { text-align: left; padding: 0 }
td.why { grid-column: 1 / -1 } th.why { position: absolute; clip-path: inset(50%) }
tr:has([aria-current]) { background: light-dark(#eef4fc, #1d2836) }
.number { text-align: right; font-variant-numeric: tabular-nums }
.age { white-space: nowrap }
a { color: var(--link) } :focus-visible { outline: 2px solid var(--link); outline-offset: -1px }
th, dt, figcaption, .muted { color: var(--muted); font-weight: 400; font-size: .85rem }
.good { color: var(--good) } .partial { color: var(--partial) } .bad { color: var(--bad) } .unknown { color: var(--muted) }
ol { padding: 0; list-style: none } li, article { border-top: 1px solid var(--line); padding: .35rem 0 }
body { overflow-wrap: anywhere } .port { margin-top: .5rem } .port > p { margin-bottom: .35rem }
.probe { margin: .25rem 0 0 1.1rem } .results { letter-spacing: 1px }
dl { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: .15rem 1rem; margin: 0 }
@media (max-width: 74rem) { main { grid-template-columns: minmax(0, 1fr) } }
@media (max-width: 46rem) {
  body { padding: .75rem } #about { margin-left: 0 } main, #charts { gap: .6rem } #url { flex-basis: 100% } #try button { flex: 1 }
  main > section:not(#charts), figure { padding: .6rem .7rem } figure strong { font-size: 1.15rem } svg { height: 1.5rem }
  thead { position: absolute; clip-path: inset(50%); width: 1px; overflow: hidden }
  tr { display: flex; flex-wrap: wrap; gap: 0 .75rem } td:first-child, td.why { width: 100% }
  td[data-label]::before { content: attr(data-label) " " } td.number.muted { display: none }
}
`;
