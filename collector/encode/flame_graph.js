// Zoom and search for the flame graph. It is embedded in every SVG, and reads names only as text.
const frames = [...document.querySelectorAll('.frame')].map(element => ({
  element,
  name: element.querySelector('text').textContent,
  start: Number(element.dataset.start),
  total: Number(element.dataset.total),
  depth: Number(element.dataset.depth),
}));
const byElement = new Map(frames.map(frame => [frame.element, frame]));
const search = document.getElementById('search');
const details = document.getElementById('details');
const matched = document.getElementById('matched');
const hint = details.textContent;
const frameAt = event => byElement.get(event.target.closest('.frame'));

function zoom(focus) {
  for (const frame of frames) {
    const from = Math.max(frame.start, focus.start);
    const to = Math.min(frame.start + frame.total, focus.start + focus.total);
    frame.element.classList.toggle('hidden', to <= from);
    frame.element.classList.toggle('above', frame.depth < focus.depth);
    if (to > from) {
      frame.element.setAttribute('x', `${100 * (from - focus.start) / focus.total}%`);
      frame.element.setAttribute('width', `${100 * (to - from) / focus.total}%`);
    }
  }
}

function find() {
  const text = search.value.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(search.value, 'i');
  } catch {
    // Such as operator[ : it is still searched for as text.
  }
  // Callers come before their callees, so time below a match is counted once.
  let sum = 0, end = 0;
  for (const frame of frames) {
    const isMatch = text !== '' && frame.depth > 0 &&
      (frame.name.toLowerCase().includes(text) || pattern?.test(frame.name) === true);
    frame.element.classList.toggle('match', isMatch);
    if (isMatch && frame.start >= end) {
      sum += frame.total;
      end = frame.start + frame.total;
    }
  }
  matched.textContent = text && `Matched: ${(100 * sum / (frames[0].total || 1)).toFixed(1)}%`;
}

document.addEventListener('click', event => frameAt(event)?.total && zoom(frameAt(event)));
document.addEventListener('mouseover', event => {
  details.textContent = frameAt(event)?.element.querySelector('title').textContent ?? hint;
});
document.addEventListener('keydown', event => {
  if (event.key === 'Escape') {
    search.value = '';
    find();
    if (frames[0].total) zoom(frames[0]);
  } else if (event.target !== search &&
             (event.key === '/' || (event.key === 'f' && (event.ctrlKey || event.metaKey)))) {
    event.preventDefault();
    search.focus();
  }
});
search.addEventListener('input', find);
