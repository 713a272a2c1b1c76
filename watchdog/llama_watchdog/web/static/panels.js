// What each panel over time shows. A curve is [signal, look, its name on hover and in the key].

import { GIB } from "./format.js";

const speed = (phase) => [
  [`server.${phase}_rate`, "faint", "live"],
  [`request.${phase}_baseline`, "dashes", "usual"],
  [`request.${phase}_rate`, "dots", "requests"],
];

export const PANELS = [
  {
    id: "decode", title: "Decode", unit: "tok/s", curves: speed("decode"),
    otherwise: "No reply of 16 tokens or more was seen in this range.",
  },
  {
    id: "prefill", title: "Prefill", unit: "tok/s", curves: speed("prefill"),
    otherwise: "No prompt of 64 tokens or more was timed in this range.",
  },
  {
    id: "depth", title: "Context depth", unit: "tokens",
    curves: [["server.depth", "faint", "live"], ["request.depth", "dots", "requests"]],
    otherwise: "No depth was seen in this range.",
  },
  {
    id: "temperature", title: "GPU temperature", unit: "°C", isZeroless: true,
    curves: [["gpu.temperature", "line", "peak"], ["gpu.temperature_limit", "limit", "limit"]],
  },
  { id: "clock", title: "GPU clock", unit: "MHz", scale: 1e6, curves: [["gpu.clock", "line", "clock"]] },
  {
    id: "power", title: "GPU power", unit: "W",
    curves: [["gpu.power", "line", "draw"], ["gpu.power_limit", "limit", "limit"]],
  },
  {
    id: "vram", title: "VRAM", unit: "GiB", scale: GIB,
    curves: [
      ["gpu.vram_used", "line", "used"], ["gpu.vram_total", "limit", "total"], ["server.vram_spill", "area", "spilt"],
    ],
  },
  { id: "cpu", title: "CPU", unit: "%", scale: 0.01, curves: [["host.cpu_usage", "line", "busy"]] },
  { id: "ram", title: "RAM", unit: "GiB", scale: GIB, curves: [["host.memory_available", "line", "free"]] },
];

export const SIGNS = { line: "━", faint: "─", limit: "┄", dots: "●", dashes: "–", area: "▆" };

/** How plotly draws a look. Nothing is joined across a gap, so a point between two gaps needs a dot. */
export function styleOf(look, color, values) {
  const size = values.map((_, index) => (values[index - 1] == null && values[index + 1] == null ? 4 : 0));
  const marker = { color, size, opacity: 1, line: { width: 0 } };
  const line = { mode: "lines+markers", line: { color, width: 1.6 }, marker };
  return {
    line,
    faint: { ...line, opacity: 0.3 },
    limit: { mode: "lines", line: { color, width: 1, dash: "dot" } },
    area: { type: "bar", marker: { color, line: { width: 0 } }, opacity: 0.6, textposition: "none" },
    dots: { mode: "markers", marker: { color, size: 5 } },
    dashes: { mode: "markers", opacity: 0.7, marker: { symbol: "line-ew-open", color, size: 7, line: { width: 1.2 } } },
  }[look];
}
