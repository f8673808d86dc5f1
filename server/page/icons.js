// Line drawings on a grid of 24.

const PATHS = {
  agents: 'M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4',
  alert: 'M12 4 2.5 20h19zM12 10v4M12 17v.1',
  attach:
    'm20 11.5-8 8a5 5 0 0 1-7-7l8.5-8.5a3.3 3.3 0 0 1 4.7 4.7L10 17a1.6 1.6 0 0 1-2.4-2.4L15 7',
  changes: 'M6 3h8l5 5v13H6zM12.5 9v5M10 11.5h5M10 17.5h5',
  check: 'm5 12.5 4.5 4.5L19 7.5',
  close: 'M6 6l12 12M18 6 6 18',
  context: 'm12 3 9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5',
  down: 'M12 5v14M6 13l6 6 6-6',
  expand: 'M14 4h6v6M10 20H4v-6M20 4l-6.5 6.5M4 20l6.5-6.5',
  first: 'm17 6-6 6 6 6M7 6v12',
  folder: 'M3 6h6l2 2.5h10V19H3z',
  last: 'm7 6 6 6-6 6M17 6v12',
  left: 'm15 6-6 6 6 6',
  menu: 'M4 7h16M4 12h16M4 17h16',
  more: 'M5 11.5v1h1v-1zM11.5 11.5v1h1v-1zM18 11.5v1h1v-1z',
  notebook: 'M5 3h14v18H5zM9 8h6M9 12h6M9 16h3',
  plus: 'M12 5v14M5 12h14',
  rewind: 'M4 5v5h5M4.5 10A8 8 0 1 1 5 16',
  right: 'm9 6 6 6-6 6',
  run: 'M8 5v14l11-7z',
  search: 'M4 11a7 7 0 1 0 14 0 7 7 0 0 0-14 0M16 16l4.5 4.5',
  sleep: 'M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5',
  stop: 'M7 7h10v10H7z',
  up: 'M12 19V5M6 11l6-6 6 6',
  variables: 'M3 5h18v14H3zM3 10h18M3 14.5h18M9 5v14',
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const space = 'http://www.w3.org/2000/svg';
  const picture = document.createElementNS(space, 'svg');
  picture.setAttribute('viewBox', '0 0 24 24');
  picture.setAttribute('aria-hidden', 'true');
  picture.appendChild(document.createElementNS(space, 'path')).setAttribute('d', PATHS[name]);
  return picture;
}
