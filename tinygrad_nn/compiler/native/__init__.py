from ..cpu import table as table  # ADAPTER
