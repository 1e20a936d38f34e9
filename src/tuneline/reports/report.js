const figures = JSON.parse(document.getElementById("figures").textContent);
for (const [id, figure] of Object.entries(figures)) {
  Plotly.newPlot(id, figure.data, figure.layout, { responsive: true, displayModeBar: false });
}

const table = document.getElementById("trials");
const headings = [...(table?.tHead.rows[0].cells ?? [])];
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // Empty cells go last.
    const numbers = a.dataset.value && b.dataset.value;
    return sign * (numbers ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
  });
  rows.forEach((row) => table.tBodies[0].append(row));
}));
