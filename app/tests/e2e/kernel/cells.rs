//! What a cell may hold, and what its result looks like.

use dashr_testbed::cell;

use super::check;
use crate::{bed, has, lacks};

/// Makes `png(width, height)`, so that no test needs a package for pictures.
const PNG: &str = r"
    import struct, zlib
    def png(width, height):
        def chunk(kind, data):
            return struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
        header = struct.pack('>IIBBBBB', width, height, 8, 0, 0, 0, 0)
        pixels = zlib.compress(bytes(width + 1) * height)
        return b'\x89PNG\r\n\x1a\n' + chunk(b'IHDR', header) + chunk(b'IDAT', pixels) + chunk(b'IEND', b'')
";

#[test]
fn output_keeps_its_order_and_the_value_follows() {
    let mixed = r"
        import ctypes, os, subprocess, sys
        print('1', end='')
        os.write(2, b'2')
        subprocess.run(['printf', '3'], stdout=sys.stdout)
        print('\x1b[31m4\x1b[0m', end='', file=sys.stderr)
        ctypes.CDLL(None).printf(b'5')
        6
    ";
    check(
        &bed(),
        &[
            (mixed, "12345\n6"),
            ("x = 1", "[no output]"),
            ("x + 1;", "[no output]"),
            (r"'two\nlines'", "two\nlines"),
            (r"print('\udc80 €'); '\udc80\n'", "\\udc80 €\n\\udc80"),
            ("display({'a': 1}); print('then')", "{'a': 1}\nthen"),
            ("sys.stdout.close()", "[no output]"),
            ("print('open again')", "open again"),
            ("import decimal; decimal.getcontext().prec = 3", "[no output]"),
            ("print(decimal.Decimal(1) / 3)", "0.333"),
        ],
    );
}

#[test]
fn a_line_of_only_spaces_is_kept() {
    check(
        &bed(),
        &[
            ("len(\"\"\"a\n  \nb\"\"\")", "6"),
            ("%cd -q .\nlen(\"\"\"a\n  \nb\"\"\")", "6"),
            ("%%writefile spaces.txt\na\n  \nb", "Writing spaces.txt"),
            ("len(open('spaces.txt').read())", "7"),
        ],
    );
}

#[test]
fn a_top_level_return_behaves_as_in_a_function() {
    let through_blocks = "
        import contextlib
        @contextlib.contextmanager
        def transaction():
            yield
            print('committed')
        for i in range(3):
            while True:
                try:
                    with transaction():
                        return i + 40
                except:
                    print('caught')
                finally:
                    print('finally')
        else:
            print('else')
        print('late')
    ";
    check(
        &bed(),
        &[
            (through_blocks, "committed\nfinally\n40"),
            ("await asyncio.sleep(0)\nreturn\nprint('late')", "[no output]"),
            ("def f():\n    return 1\nif not f():\n    return 2\nf() + 2", "3"),
            ("for i in []:\n    pass\nelse:\n    return 'else'\nprint('late')", "'else'"),
        ],
    );
}

#[test]
fn shell_commands_share_the_directory_and_an_empty_stdin() {
    let bed = bed();
    bed.write("deep/note.txt", "found\n");
    check(
        &bed,
        &[
            ("%cd -q deep", "[no output]"),
            ("%%bash\ncat\ncat note.txt >&2\necho out\nexit 3", "found\nout\n[exit status 3]"),
            ("name = 'note.txt'\n!cat {name}\n!sleep 0 &", "found"),
            ("(await read(name))['text']", "found"),
            ("import os; os.system('exit 2') >> 8", "2"),
            ("try:\n    input()\nexcept EOFError:\n    print('at its end')", "at its end"),
        ],
    );
}

#[test]
fn a_traceback_is_plain_and_says_what_to_do() {
    let cases = [
        ("def f():\n    return 1 / 0\nf()", "in f\n    return 1 / 0"),
        ("import no_such_package", "%pip install no_such_package"),
        ("raise RuntimeError('Already running asyncio')", "`await` the async form"),
        ("read('a')['text']", "An `await` is missing"),
        ("await read('absent.txt')", "ToolCallError: read failed with NOT_FOUND"),
        ("(await bash('true')).stdout", "a dict with the keys exitCode"),
        ("def f(:", "SyntaxError"),
        ("print(f", "The cell stops short"),
        ("%no_such_magic", "UsageError"),
        ("exit()", "SystemExit"),
        ("raise ExceptionGroup('both', [KeyError(1), OSError(2)])", "OSError: 2"),
    ];
    let results = bed().cells(&cases.map(|(source, _)| source), &[]);
    for ((_, expected), result) in cases.iter().zip(&results) {
        has(result, &[expected]);
        lacks(result, &["dashr_kernel", "IPython", "ipykernel", "\x1b", super::RESET]);
    }
}

#[test]
fn a_module_of_the_workspace_imports_but_shadows_none_of_ours() {
    let bed = bed();
    bed.write("tides.py", "HIGH = 12\n");
    for name in ["json", "zmq", "cloudpickle", "dashr_kernel", "random"] {
        bed.write(format!("{name}.py"), "raise SystemExit('shadowed')\n");
    }
    check(&bed, &[("import random, tides; tides.HIGH", "12")]);
    assert!(!bed.exists("__pycache__"));
}

#[test]
fn long_output_keeps_its_ends_and_names_a_file() {
    let bed = bed();
    let results = bed.cells(&["for n in range(100_000):\n    print(n)", "'v' * 3_000_000"], &[]);
    has(&results[0], &["0\n1\n2\n", "\n99999"]);
    let file = results[0].split(" is in ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(bed.read(file).lines().count(), 100_000);
    assert!(results.iter().all(|result| result.len() < 51_000));
}

#[test]
fn displayed_and_read_images_are_saved_and_sent() {
    let bed = bed();
    let show = "
        from IPython.display import Image
        display(Image(png(3, 2)))
        open('b.png', 'wb').write(png(5, 4))
        await read_image('b.png')
        display({'image/png': b'no picture'}, raw=True)
    ";
    let run = bed.run([cell(PNG), cell(show)], &["--set", "llm.vision=true"]);
    let folder = bed.session_dir(run.session()).display().to_string();
    let named = |size| format!("[image {size}: {folder}");
    has(&run.results()[1], &[&named("3x2"), &named("5x4"), "an image is left out"]);
    assert_eq!(run.steps()[2].raw.matches("data:image/png;base64,").count(), 2);
}
