// The report's player. Each option of the cell selector has a recording in the format of brinkbot/recording/packing.py.
// Names from a recording are only ever inserted as text, never as HTML.
"use strict";

const getElement = (name) => document.getElementById(`player-${name}`);
const [BLUE, ORANGE, GREY, BLACK] = ["#0072b2", "#d55e00", "#555b66", "#222222"];
const CANVAS_WIDTH = 580; // CSS pixels
const STEPS_PER_SECOND = 10; // The foot-bot's control frequency
const MAX_CHANNELS = 200; // Inputs or outputs per canvas, since browsers limit a canvas's height
const NEWLINE = 10;

let recording;
let selection; // The initial robot, the robots in the series "nodes", and each robot's caption
let graph; // The layout of the selected robot's controller diagram
let toArenaPoint; // Converts canvas pixels to arena coordinates
let frame = 0;
let selectedRobot = 0;
let isPlaying = false;
let frameStartTime = 0; // Milliseconds

const decodeBase64 = (text) => new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);

// Decode the base64 `text`. Each series becomes a function of (step, row, column), with `steps` and `shape` properties.
async function unpackRecording(text) {
  const stream = decodeBase64(text).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const headerLength = bytes.indexOf(NEWLINE);
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));
  let offset = headerLength + 1;
  for (const [name, [steps, ...shape], unit, smooth, minimum, bitCount] of data.series) {
    const integers = new Int32Array(shape.reduce((product, size) => product * size, steps));
    for (let bit = 0; bit < bitCount; bit++, offset += Math.ceil(integers.length / 8))
      for (let i = 0; i < integers.length; i++) integers[i] |= ((bytes[offset + (i >> 3)] >> (i & 7)) & 1) << bit;
    for (let i = 0; i < integers.length; i++) {
      const value = integers[i] + minimum;
      integers[i] = smooth ? ((value >> 1) ^ -(value & 1)) + (i % steps ? integers[i - 1] : 0) : value;
    }
    const getValue = (step, row = 0, column = 0) => unit * integers[(row * (shape[1] ?? 1) + column) * steps + step];
    data[name] = Object.assign(getValue, { steps, shape });
  }
  if (data.scene?.image) data.floorImage = await createImageBitmap(decodeBase64(data.scene.image));
  return data;
}

const range = (count) => [...Array(count).keys()];
const formatNumber = (value) => String(Math.round(value * 100) / 100);

// Clear `canvas`, resize it to `height` CSS pixels at double resolution, and return its context.
function resetCanvas(canvas, height) {
  [canvas.width, canvas.height] = [2 * CANVAS_WIDTH, 2 * height];
  const context = canvas.getContext("2d");
  context.scale(2, 2);
  return Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
}

function drawPolyline(context, color, width, points, alpha = 1) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: color, lineWidth: width, globalAlpha: alpha }).stroke();
  context.globalAlpha = 1;
}

function drawText(context, text, x, y, textAlign, maxWidth) {
  Object.assign(context, { fillStyle: BLACK, textAlign }).fillText(text, x, y, maxWidth);
}

// Return blue for a positive `value` and orange otherwise, with its magnitude as the opacity.
function getValueColor(value) {
  return (value > 0 ? BLUE : ORANGE) + Math.round(255 * Math.min(1, Math.abs(value))).toString(16).padStart(2, "0");
}

function fillShape(context, shape, color = shape.color) {
  context.save();
  context.translate(shape.x, shape.y);
  context.rotate(shape.angle);
  context.beginPath();
  if (shape.kind === "disc") context.ellipse(0, 0, shape.length / 2, shape.width / 2, 0, 0, 2 * Math.PI);
  else context.rect(-shape.length / 2, -shape.width / 2, shape.length, shape.width);
  Object.assign(context, { fillStyle: color }).fill();
  context.restore();
}

// Draw the floor image over `shape`. The arena's y axis points up, so the image's rows are flipped.
function drawFloorImage(context, { x, y, length, width }) {
  context.save();
  context.transform(length, 0, 0, -width, x, y);
  Object.assign(context, { imageSmoothingEnabled: false }).drawImage(recording.floorImage, -0.5, -0.5, 1, 1);
  context.restore();
}

// Draw the objects that are carried, or else the others. Items have the last indices, and are drawn first.
function drawObjects(context, isCarried) {
  for (const [index, color] of [...(recording.object_colors ?? []).entries()].reverse()) {
    if (Boolean(recording.object_is_carried(frame, index)) !== isCarried) continue;
    const [x, y, radius] = ["x", "y", "radius"].map((name) => recording[`object_${name}`](frame, index));
    fillShape(context, { kind: "disc", x, y, angle: 0, length: 2 * radius, width: 2 * radius }, color);
  }
}

function drawArena() {
  const { bounds: [left, right, bottom, top], shapes, radius, rays, robot: body } = recording.scene;
  const scale = CANVAS_WIDTH / (Math.max(right - left, top - bottom) + 0.2);
  const height = Math.ceil(scale * (top - bottom + 0.2));
  const context = resetCanvas(getElement("world"), height);
  context.transform(scale, 0, 0, -scale, (CANVAS_WIDTH - scale * (left + right)) / 2, (height + scale * (top + bottom)) / 2);
  const inverse = context.getTransform().inverse();
  toArenaPoint = (x, y) => inverse.transformPoint({ x, y });
  const robots = range(recording.x.shape[0]);
  const getPosition = (robot, step = frame) => [recording.x(step, robot), recording.y(step, robot)];
  for (const shape of shapes) (shape.kind === "image" ? drawFloorImage : fillShape)(context, shape);
  drawObjects(context, false);
  drawPolyline(context, BLACK, 1 / scale, range(frame + 1).map((step) => getPosition(selectedRobot, step)), 0.4);
  for (const robot of recording.links && getElement("links").checked ? robots : []) {
    const [width, alpha] = robot === selectedRobot ? [2, 0.7] : [1, 0.15];
    for (const neighbor of robots.filter((other) => recording.links(frame, robot, other)))
      drawPolyline(context, BLUE, width / scale, [getPosition(robot), getPosition(neighbor)], alpha);
  }
  const highlightDiameter = 2 * radius + 12 / scale;
  for (const robot of robots) {
    context.save();
    context.translate(...getPosition(robot));
    context.rotate(recording.heading(frame, robot));
    if (robot === selectedRobot)
      fillShape(context, { ...body[0], length: highlightDiameter, width: highlightDiameter }, getValueColor(0.45));
    for (const [ray, angle] of getElement("rays").checked ? rays.entries() : []) {
      const length = recording.rays(frame, robot, ray);
      if (!length) continue;
      const endpoints = [radius, radius + length].map((distance) => [distance * Math.cos(angle), distance * Math.sin(angle)]);
      drawPolyline(context, "#ff0000", 1 / scale, endpoints);
    }
    for (const shape of body)
      fillShape(context, shape, shape.name === "leds" ? recording.colors[recording.leds(frame, robot)] : shape.color);
    context.restore();
  }
  drawObjects(context, true);
}

function drawPicture() {
  const [rowCount, columnCount] = recording.picture.shape;
  const canvas = getElement("world");
  [canvas.width, canvas.height] = [columnCount, rowCount];
  const image = new ImageData(columnCount, rowCount);
  for (const pixel of range(rowCount * columnCount))
    image.data.set([...recording.palette[recording.picture(frame, 0, pixel)], 255], 4 * pixel);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Return the selected robot's inputs and outputs, as two arrays of { name, getValue(step) }.
function getChannels() {
  const listChannels = (series, names) =>
    range(Math.min(series.shape[1], MAX_CHANNELS)).map((index) => ({
      name: names[index],
      getValue: (step) => series(step, selectedRobot, index),
    }));
  return [listChannels(recording.inputs, recording.input_names), listChannels(recording.outputs, recording.output_names)];
}

// Draw the inputs and outputs over time, for a task that has no picture.
function drawTraces() {
  const channels = getChannels().flat();
  const steps = range(recording.step.steps);
  const stepWidth = (CANVAS_WIDTH - 130) / steps.length;
  const rowHeight = Math.max(12, Math.min(60, 400 / channels.length));
  const context = resetCanvas(getElement("world"), rowHeight * channels.length);
  for (const [row, { name, getValue }] of channels.entries()) {
    const maxMagnitude = Math.max(...steps.map((step) => Math.abs(getValue(step)))) || 1;
    drawText(context, name, 124, (row + 0.5) * rowHeight, "right", 120);
    for (const step of steps.filter((step) => recording.going(step))) {
      context.fillStyle = getValueColor(getValue(step) / maxMagnitude);
      context.fillRect(130 + step * stepWidth, row * rowHeight + 1, stepWidth, rowHeight - 2);
    }
  }
  drawPolyline(context, BLACK, 1.5, [0, rowHeight * channels.length].map((y) => [130 + (frame + 0.5) * stepWidth, y]));
}

// Lay out the controller: inputs on the left, outputs on the right, and other nodes by graph distance to an output.
function computeGraphLayout() {
  const nodeRow = selection.nodeRobots.indexOf(selectedRobot);
  const emptyDiagram = { title: "This robot's hidden nodes weren't recorded", nodes: [], gates: [], arcs: [] };
  const { title, nodes, gates, arcs } = nodeRow >= 0 ? recording.diagrams[recording.shared ? 0 : nodeRow] : emptyDiagram;
  const [inputs, outputs] = getChannels();
  const padChannels = (channels, names) => Object.assign(Array(names.length), channels);
  const getNodeValue = (step, index) => (index < recording.nodes.shape[1] ? recording.nodes(step, nodeRow, index) : 0);
  const hiddenNodes = nodes.map((name, index) => ({ name, getValue: (step) => getNodeValue(step, index) }));
  hiddenNodes.push(...gates.map((name) => ({ name })));
  const allNodes = [...padChannels(inputs, recording.input_names), ...padChannels(outputs, recording.output_names), ...hiddenNodes];
  const edges = arcs.map(([from, to, weight]) => [allNodes[from], allNodes[to], weight]).filter(([from, to]) => from && to);
  const columns = [outputs];
  const unvisited = new Set(hiddenNodes);
  while (unvisited.size) {
    const predecessors = edges.filter(([from, to]) => unvisited.has(from) && columns.at(-1).includes(to)).map(([from]) => from);
    columns.push([...(predecessors.length ? new Set(predecessors) : unvisited)]);
    for (const node of columns.at(-1)) unvisited.delete(node);
  }
  const maxHiddenColumns = gates.length ? 3 : 6;
  if (columns.length > maxHiddenColumns + 1) {
    const orderedNodes = columns.splice(1).flat();
    const rowCount = Math.ceil(orderedNodes.length / maxHiddenColumns);
    while (orderedNodes.length) columns.push(orderedNodes.splice(0, rowCount));
  }
  columns.push(inputs);
  const height = Math.max(380, 13 * inputs.length, ...columns.slice(0, -1).map((column) => 26 * column.length));
  for (const [depth, column] of columns.entries())
    for (const [row, node] of column.entries()) {
      node.x = CANVAS_WIDTH - 105 - ((CANVAS_WIDTH - 235) * depth) / (columns.length - 1);
      node.y = 30 + (height * (row + 0.5)) / column.length + (depth % 2 ? 5 : -5);
    }
  return { title, inputs, outputs, hiddenNodes, edges, height: height + 36 };
}

// Draw `graph` in the current frame. A gate has no `getValue`, and is drawn as a box.
function drawController() {
  const { title, inputs, outputs, hiddenNodes, edges, height } = graph;
  const context = resetCanvas(getElement("controller"), height);
  const isActive = recording.going(frame, selectedRobot);
  const getActivation = (node) => (node.getValue && isActive ? node.getValue(frame) : 0);
  drawText(context, title, CANVAS_WIDTH / 2, 12, "center", CANVAS_WIDTH);
  for (const [from, to, weight] of edges) {
    const signal = getActivation(from) * (weight || 1);
    const color = signal ? (signal > 0 ? BLUE : ORANGE) : GREY;
    const waypoints = from.x < to.x ? [] : [[(from.x + to.x) / 2 + 16, (from.y + to.y) / 2 + 8]];
    const width = Math.min(2.5, 0.4 + 0.6 * Math.abs(weight || 1));
    const alpha = 0.25 + 0.35 * Math.min(1, Math.abs(signal));
    drawPolyline(context, color, width, [[from.x, from.y], ...waypoints, [to.x, to.y]], alpha);
  }
  for (const node of [...inputs, ...outputs, ...hiddenNodes]) {
    const [length, width] = node.getValue ? [11, 11] : [Math.min(80, context.measureText(node.name).width) + 8, 16];
    const shape = { kind: node.getValue ? "disc" : "box", x: node.x, y: node.y, angle: 0, length, width };
    fillShape(context, shape, "white");
    fillShape(context, shape, getValueColor(getActivation(node)));
    Object.assign(context, { strokeStyle: BLACK, lineWidth: 0.8 });
    context.stroke();
  }
  const formatLabel = (node) => (isActive ? `${node.name} = ${formatNumber(getActivation(node))}` : node.name);
  for (const node of inputs) drawText(context, formatLabel(node), node.x - 9, node.y, "right", 120);
  for (const node of outputs) drawText(context, formatLabel(node), node.x + 9, node.y, "left", 95);
  for (const node of hiddenNodes) drawText(context, node.name, node.x, node.y - (node.getValue ? 12 : 0), "center", 80);
}

function showFrame(frameIndex = frame) {
  getElement("time").value = frame = frameIndex;
  if (recording.scene) drawArena();
  else if (recording.picture) drawPicture();
  else drawTraces();
  drawController();
  const subject = recording.scene ? `Robot ${selectedRobot}` : `Trial ${recording.trial(frame)}`;
  const score = formatNumber(recording.scores(frame, selectedRobot));
  getElement("status").textContent = `${subject}, step ${recording.step(frame)}, score ${score}`;
}

function selectRobot(robotIndex) {
  getElement("robot").value = selectedRobot = robotIndex;
  graph = computeGraphLayout();
  const notes = [["inputs", recording.input_names], ["outputs", recording.output_names]]
    .filter(([side, names]) => graph[side].length < names.length)
    .map(([side, names]) => `The first ${graph[side].length} of ${names.length} ${side} are shown`);
  getElement("caption").textContent = [selection.captions[selectedRobot], ...notes].join(". ");
  showFrame();
}

async function loadSelectedCell() {
  const option = getElement("cell").selectedOptions[0];
  const data = await unpackRecording(option.dataset.packed);
  if (!option.selected) return; // Another cell was selected during decoding.
  recording = data;
  selection = JSON.parse(option.dataset.selection);
  frame = 0;
  getElement("time").max = recording.step.steps - 1;
  getElement("robot").replaceChildren(...range(recording.scores.shape[0]).map((robot) => new Option(robot)));
  getElement("swarm").hidden = !recording.scene;
  getElement("world").classList.toggle("pixels", Boolean(recording.picture));
  Object.assign(getElement("links"), { checked: recording.listens, disabled: !recording.links });
  selectRobot(selection.robot);
}

function togglePlayback() {
  isPlaying = !isPlaying;
  frameStartTime = performance.now();
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
}

function advanceAnimation() {
  const framesPerMillisecond = (STEPS_PER_SECOND * getElement("speed").value) / 1000;
  const elapsedFrames = Math.floor((performance.now() - frameStartTime) * framesPerMillisecond);
  if (recording && isPlaying && elapsedFrames) {
    frameStartTime += elapsedFrames / framesPerMillisecond;
    showFrame((frame + elapsedFrames) % recording.step.steps);
  }
  requestAnimationFrame(advanceAnimation);
}

function selectNearestRobot({ target, offsetX, offsetY }) {
  if (!recording.scene) return;
  const zoom = target.width / target.clientWidth;
  const { x, y } = toArenaPoint(offsetX * zoom, offsetY * zoom);
  const distances = range(recording.x.shape[0]).map((robot) =>
    Math.hypot(recording.x(frame, robot) - x, recording.y(frame, robot) - y),
  );
  selectRobot(distances.indexOf(Math.min(...distances)));
}

getElement("cell").onchange = loadSelectedCell;
getElement("play").onclick = togglePlayback;
getElement("time").oninput = () => showFrame(Number(getElement("time").value));
getElement("robot").onchange = () => selectRobot(Number(getElement("robot").value));
getElement("rays").onchange = getElement("links").onchange = () => showFrame();
getElement("world").onclick = selectNearestRobot;
loadSelectedCell().then(advanceAnimation);
