"""Ways to look at a report as its reader does."""

HEADER = "id,lower,upper,size,offset\n"
SMALL = HEADER + "bottom,0,4,4096,0\nearly,0,2,2048,4096\nlate,2,4,4096,4096\n"
RED, AMBER = (217, 45, 32), (245, 162, 9)
COUNT_PIXELS = """([id, [r, g, b]]) => {
  const canvas = document.getElementById(id);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let i = 0; i < data.length; i += 4)
    count += data[i + 3] > 100 &&
      Math.abs(data[i] - r) + Math.abs(data[i + 1] - g) + Math.abs(data[i + 2] - b) < 12;
  return count;
}"""


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def point(page, across, down, canvas="#plan"):
    """Move the pointer to a share of a canvas's width and height."""
    settle(page)
    box = page.locator(canvas).bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])


def hovered(page, across, down):
    point(page, across, down)
    name = page.locator("#tooltip h2")
    return name.text_content() if name.is_visible() else None


def pixels(page, colour, canvas="plan"):
    settle(page)
    return page.evaluate(COUNT_PIXELS, [canvas, colour])


def labels(page, action):
    """The texts that are drawn on the canvases after `action`."""
    settle(page)
    page.evaluate("""() => {
      const pens = CanvasRenderingContext2D.prototype, { fillText } = pens;
      window.drawn = [];
      pens.fillText = function (text, ...rest) {
        drawn.push(text.isWellFormed() ? text : "half a character");
        fillText.call(this, text, ...rest);
      };
    }""")
    action()
    settle(page)
    return page.evaluate("drawn")


def rows(page, name):
    """The name and the figure of each row of a list."""
    page.click(f"#{name}-tab")
    script = "(rows) => rows.map((row) => [...row.children].slice(0, 2).map((c) => c.textContent))"
    return [tuple(row) for row in page.locator(f"#{name} .row").evaluate_all(script)]


def fact(page, label):
    return page.locator(f"#facts div:has(dt:text-is('{label}')) dd")


def detail(page, label):
    return page.locator(f"#selected dt:text-is('{label}') + dd")
