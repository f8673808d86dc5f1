import js from '@eslint/js';

export default [
  js.configs.recommended,
  // The type check knows the browser's globals.
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'prefer-const': 'error' } },
];
