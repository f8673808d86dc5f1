preset: standard
script:
  replies:
    # The smallest of GIFs: one pixel.
    - calls:
        - name: bash
          arguments:
            command: printf 'GIF89a\1\0\1\0\200\0\0\0\0\0\377\377\377,\0\0\0\0\1\0\1\0\0\2\2D\1\0;' > dot.gif
        - {name: read_image, arguments: {file_path: dot.gif}}
    - {expect: 1 by 1 pixels, say: A dot.}
expect:
  answer: A dot.
