// Draws the chart of docs/performance.md: node bench/chart.js NAME=CPU_MICROSECONDS... > docs/performance.svg
const bars = process.argv
  .slice(2)
  .map((pair) => pair.split('='))
  .sort((a, b) => a[1] - b[1]);
const [LEFT, WIDTH, ROW, TOP] = [160, 420, 28, 44];
const longest = Math.max(...bars.map(([, value]) => value));

const rows = bars.map(([name, value], i) => {
  const [y, width] = [TOP + i * ROW, Math.round((WIDTH * value) / longest)];
  return `<text x="${LEFT - 10}" y="${y + 14}" text-anchor="end">${name}</text>
<rect x="${LEFT}" y="${y}" width="${width}" height="18" rx="3" fill="${name === 'slashgate' ? '#0b5cc4' : '#9aa4af'}"/>
<text x="${LEFT + width + 8}" y="${y + 14}">${value}</text>`;
});

console.log(`<svg xmlns="http://www.w3.org/2000/svg" width="640" height="${TOP + bars.length * ROW + 8}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>CPU microseconds for a 1 KiB GET</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">CPU microseconds for a 1 KiB GET (less is better)</text>
${rows.join('\n')}
</svg>`);
