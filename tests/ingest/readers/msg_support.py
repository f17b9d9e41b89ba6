"""Outlook files, which no library writes."""

import struct

_END, _FREE, _FAT_SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def storage(properties, header=8, **inner):
    """Text is stored as Unicode, a number in the table, and bytes under a tag that includes their type."""
    table, streams = bytes(header), {}
    for tag, value in properties.items():
        if isinstance(value, int):
            table += struct.pack("<HH4xQ", 3, tag, value)
        elif isinstance(value, str):
            streams[f"__substg1.0_{tag:04X}001F"] = value.encode("utf-16-le")
        else:
            streams[f"__substg1.0_{tag:08X}"] = value
    return {"__properties_version1.0": table, **streams, **inner}


def message(properties, recipients=(), attachments=(), header=32):
    inner = {f"__recip_version1.0_#{number:08X}": storage(each) for number, each in enumerate(recipients)}
    inner |= {f"__attach_version1.0_#{number:08X}": storage(each) for number, each in enumerate(attachments)}
    return storage(properties, header, **inner)


def compound_file(tree):
    """For streams under 4,096 bytes, which all lie in the mini stream."""
    entries, mini, mini_fat = [["Root Entry", 5, _FREE, _FREE, 0, 0]], bytearray(), []

    def add(children):
        following = _FREE
        for name, value in children.items():
            if isinstance(value, dict):
                entries.append([name, 1, following, add(value), 0, 0])
            else:
                entries.append([name, 2, following, _FREE, _append(mini, mini_fat, value, 64), len(value)])
            following = len(entries) - 1
        return following

    entries[0][3] = add(tree)
    body, fat = bytearray(), []
    entries[0][4:] = _append(body, fat, mini, 512), len(mini)
    directory = b"".join(
        struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), len(name) * 2 + 2, kind, 1, _FREE, *rest)
        for name, kind, *rest in entries
    )
    first_entry, first_mini = _append(body, fat, directory, 512), _append(body, fat, _table(mini_fat), 512)
    sizes = (0, 1, first_entry, 0, 4096, first_mini, len(_table(mini_fat)) // 512, _END, 0, len(fat))
    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, *sizes)
    return head.ljust(512, b"\xff") + body + _table([*fat, _FAT_SECTOR])


def _append(space, table, data, sector):
    first, count = len(table), -(-len(data) // sector)
    space += data.ljust(count * sector, b"\0")
    table += [*range(first + 1, first + count), _END][:count]
    return first if count else _END


def _table(numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers) + b"\xff" * (-len(numbers) * 4 % 512)
