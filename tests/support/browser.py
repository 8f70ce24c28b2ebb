"""Measure a graph as the web UI draws it."""

from itertools import combinations


def layout_faults(page):
    """Nodes or groups that overlap, and nodes that stick out of their group, as the UI draws them now."""
    nodes, groups = page.evaluate("""() => {
        app.canvas.draw(true, true);
        const box = (item, title) => ({
            name: item.title,
            left: item.pos[0], right: item.pos[0] + item.size[0],
            top: item.pos[1] - title, bottom: item.pos[1] + item.size[1],
        });
        return [app.graph.nodes.map(n => box(n, LiteGraph.NODE_TITLE_HEIGHT)), app.graph.groups.map(g => box(g, 0))];
    }""")
    pairs = [*combinations(nodes, 2), *combinations(groups, 2)]
    overlaps = [f"{a['name']} overlaps {b['name']}" for a, b in pairs if _overlap(a, b)]
    return overlaps + [f"{node} is in no group" for node in nodes if not any(_inside(node, box) for box in groups)]


def _overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def _inside(a, b):
    return b["left"] <= a["left"] and a["right"] <= b["right"] and b["top"] <= a["top"] and a["bottom"] <= b["bottom"]
