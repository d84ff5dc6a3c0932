-- Runs controller.lua on a foot-bot in ARGoS 3 for one epoch. It writes tracks.csv, and prints the swarm's score.

local controller, settings, tasks = require("controller"), require("settings"), require("tasks")
local task = tasks[settings.task]
local TRACKS_PATH = "tracks.csv"

local policy, body, track_rows

local function get_ring_values(ring)
    local values = {}
    for index, reading in ipairs(ring) do values[index] = reading.value end
    return values
end

local sensor_readers = {}

function sensor_readers.proximity() return get_ring_values(robot.proximity) end

function sensor_readers.light() return get_ring_values(robot.light) end

-- ARGoS colours a floor only from compiled code or through an optional library, so grey levels are computed here.
function sensor_readers.ground()
    local values, cos, sin = {}, math.cos(body.heading), math.sin(body.heading)
    for index, offset in ipairs(settings.ground_sensors) do
        local local_x, local_y = table.unpack(offset)
        values[index] = tasks.grey_at(body.x + cos * local_x - sin * local_y, body.y + sin * local_x + cos * local_y)
    end
    return values
end

-- Returns, per 45-degree sector, 1 - range / settings.reach of the nearest sender. ARGoS gives ranges in centimetres.
function sensor_readers.neighbors()
    local values = {0, 0, 0, 0, 0, 0, 0, 0}
    for _, packet in ipairs(robot.range_and_bearing) do
        local sector = math.floor(packet.horizontal_bearing / (math.pi / 4)) % 8 + 1
        values[sector] = math.max(values[sector], 1 - packet.range / 100 / settings.reach)
    end
    return values
end

local function update_body()
    local position, quaternion = robot.positioning.position, robot.positioning.orientation
    body.x, body.y, body.heading = position.x, position.y, 2 * math.atan(quaternion.z, quaternion.w)
    body.theta = robot.proximity and math.max(table.unpack(sensor_readers.proximity()))
end

local function compute_inputs()
    local inputs = {}
    for _, sensor in ipairs(settings.sensors) do
        local values = sensor_readers[sensor]()
        if settings.observation == "raw" then
            table.move(values, 1, #values, #inputs + 1, inputs)
        else
            local is_ring = sensor == "proximity" or sensor == "light"
            local width = is_ring and settings.sectors and #values // settings.sectors or 1
            for first = 1, #values, width do
                local max_reading = math.max(table.unpack(values, first, first + width - 1))
                inputs[#inputs + 1] = max_reading > settings.threshold and 1 or 0
            end
        end
    end
    for _, bit in ipairs(task.observe and task.observe(body) or {}) do inputs[#inputs + 1] = bit and 1 or 0 end
    return inputs
end

local function apply_outputs(outputs)
    local function to_command(output) return settings.action == "binary" and output or (output + 1) / 2 end
    body.left, body.right, body.hook = to_command(outputs[1]), to_command(outputs[2]), to_command(outputs[3] or 0)
    if settings.action == "reversible" then body.left, body.right = outputs[1], outputs[2] end
    robot.wheels.set_velocity(100 * settings.speed * body.left, 100 * settings.speed * body.right)
end

local function compute_swarm_score()
    local positions, total, row_count = {}, 0, 0
    for line in io.lines(TRACKS_PATH) do
        local step, x, y, score = line:match("^%d+,(%d+),([^,]+),([^,]+),[^,]+,([^,]+)$")
        if step then
            step, row_count = tonumber(step), row_count + 1
            positions[step] = positions[step] or {}
            table.insert(positions[step], {x = tonumber(x), y = tonumber(y)})
            total = total + (step == settings.steps and tonumber(score) / settings.robots or 0)
        end
    end
    assert(row_count == settings.robots * (settings.steps + 1),
        TRACKS_PATH .. " has an unexpected row count: use one thread, and one directory per run")
    if task.shared then
        for step = 1, settings.steps do total = total + task.shared(positions[step]) end
    end
    return total
end

-- Robots share no memory, but they are stepped in index order. So the first creates the file, and the last reads it.
local function finish_epoch()
    robot.wheels.set_velocity(0, 0)
    local file = assert(io.open(TRACKS_PATH, body.number == 0 and "w" or "a"))
    file:write(body.number == 0 and "robot,step,x,y,heading,own_score\n" or "", table.concat(track_rows))
    file:close()
    if body.number == settings.robots - 1 then print(string.format("score: %.4f", compute_swarm_score())) end
end

function init()
    policy = controller.new(math.floor(robot.random.uniform_int(0, 1 << 30)))
    body, track_rows = {number = tonumber(robot.id:match("%d+$")), score = 0}, {}
end

function step()
    local step_index = #track_rows
    if step_index > settings.steps then return end
    update_body()
    if step_index == 0 and task.begin then task.begin(body) end
    if step_index > 0 and task.moved then body.score = body.score + task.moved(body) end
    track_rows[step_index + 1] =
        ("%d,%d,%.6f,%.6f,%.6f,%.6f\n"):format(body.number, step_index, body.x, body.y, body.heading, body.score)
    if step_index == settings.steps then return finish_epoch() end
    apply_outputs(policy:act(compute_inputs()))
    if task.reward then body.score = body.score + task.reward(body) end
end

function reset() init() end

function destroy() end
