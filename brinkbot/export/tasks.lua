-- brinkbot's foot-bot tasks. Each task is a table of optional callbacks, where `body` is one robot's state:
--
--     begin(body)         initializes the robot's task state
--     observe(body)       returns the task's input bits
--     reward(body)        returns the reward for a command, before the robot moves
--     moved(body)         returns the reward for the robot's new position
--     shared(positions)   returns the reward that every robot receives for the positions of all robots

local settings = require("settings")
local rules, arena = settings.rules, settings.arena
local tasks = {}

function tasks.grey_at(x, y)
    local grey = arena.floor
    for _, patch in ipairs(arena.patches) do
        local dx, dy, angle = x - patch.center[1], y - patch.center[2], math.rad(patch.rotation)
        local local_x = math.cos(angle) * dx + math.sin(angle) * dy
        local local_y = math.cos(angle) * dy - math.sin(angle) * dx
        if patch.radius and dx * dx + dy * dy < patch.radius ^ 2
            or patch.size and math.abs(local_x) < patch.size[1] / 2 and math.abs(local_y) < patch.size[2] / 2 then
            grey = patch.grey
        end
    end
    return grey
end

-- Returns a reward that is highest for fast, straight motion.
local function compute_movement_reward(body)
    local straightness = math.max(0, 1 - math.sqrt(math.abs(body.left - body.right)))
    return rules.best * straightness * math.max(0, body.left + body.right) / 2
end

tasks["obstacle-avoidance"] = {
    reward = function(body)
        return body.theta > rules.saturation and 0 or compute_movement_reward(body) * (1 - body.theta)
    end,
}

local function is_in_home_region(body) return (body.x > rules.middle) == body.home_is_east end

tasks["two-regions"] = {
    begin = function(body) body.home_is_east = body.x > rules.middle end,
    observe = function(body) return {is_in_home_region(body)} end,
    reward = function(body)
        return (is_in_home_region(body) and 1 or -1) * compute_movement_reward(body) * (1 - body.theta)
    end,
}

local function is_in_zone(zone, body)
    local left, right, bottom, top = table.unpack(zone)
    return left < body.x and body.x < right and bottom < body.y and body.y < top
end

tasks.foraging = {
    begin = function(body) body.carrying = false end,
    observe = function(body)
        local bits = {is_in_zone(rules.green, body), is_in_zone(rules.blue, body), body.carrying}
        return {table.unpack(bits, 1, rules.sensors)}
    end,
    reward = function(body)
        local is_hook_closed, bonus = body.hook > 0.5, 0
        if is_hook_closed and not body.carrying and is_in_zone(rules.blue, body) then
            body.carrying, bonus = true, 50
        elseif body.carrying and not is_hook_closed then
            body.carrying, bonus = false, is_in_zone(rules.green, body) and 50 or -100
        end
        return compute_movement_reward(body) * (1 - 2 * body.theta) + bonus
    end,
}

local function compute_lamp_distance(body)
    local min_distance = math.huge
    for _, lamp in ipairs(arena.lamps) do
        local dx, dy = lamp.position[1] - body.x, lamp.position[2] - body.y
        min_distance = math.min(min_distance, math.sqrt(dx ^ 2 + dy ^ 2))
    end
    return min_distance
end

tasks.phototaxis = {
    begin = function(body) body.distance = compute_lamp_distance(body) end,
    moved = function(body)
        local previous_distance = body.distance
        body.distance = compute_lamp_distance(body)
        return rules.worth * (previous_distance - body.distance)
    end,
}

tasks.aggregation = {
    shared = function(positions)
        local max_cluster_size, visited = 0, {}
        for _, start in ipairs(positions) do
            local cluster = {not visited[start] and start or nil}
            visited[start] = true
            for _, member in ipairs(cluster) do
                for _, other in ipairs(positions) do
                    local squared_distance = (member.x - other.x) ^ 2 + (member.y - other.y) ^ 2
                    if not visited[other] and squared_distance < rules.link ^ 2 then
                        visited[other], cluster[#cluster + 1] = true, other
                    end
                end
            end
            max_cluster_size = math.max(max_cluster_size, #cluster)
        end
        return rules.best * max_cluster_size / #positions
    end,
}

tasks.homing = {
    shared = function(positions)
        local home_count = 0
        for _, position in ipairs(positions) do
            home_count = home_count + (tasks.grey_at(position.x, position.y) <= rules.black and 1 or 0)
        end
        return rules.best * home_count / #positions
    end,
}

return tasks
