"""The positions of characters on common non-Latin layouts, for terminals that report only the character."""

_US_KEYS = "qwertyuiop[]asdfghjkl;'zxcvbnm,./`"
_US_SHIFTED = dict(zip("`1234567890-=[]\\;',./", '~!@#$%^&*()_+{}|:"<>?', strict=True))
# Each layout has its characters in the order of `_US_KEYS`. A space stands for a key that types ASCII or
# several characters. Where two layouts of one script disagree, the first one wins.
_LAYOUTS = {
    "Russian": "йцукенгшщзхъфывапролджэячсмитьбю ё",
    "Ukrainian": "йцукенгшщзхїфівапролджєячсмитьбю",
    "Belarusian": "йцукенгшўзх",
    "Greek": " ςερτυθιοπ  ασδφγηξκλ  ζχψωβνμ",
    "Hebrew": "  קראטוןםפ  שדגכעיחלךף זסבהנמצתץ",
    "Arabic": "ضصثقفغعهخحجدشسيبلاتنمكطئءؤر ىةوزظذ",
    "Persian": "ضصثقفغعهخحجچشسیبلاتنمکگ",
    "Thai": "ๆไำพะัีรนยบลฟหกดเ้่าสวงผปแอิืทมใฝ",
    "Korean": "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔ  ㅁㄴㅇㄹㅎㅗㅓㅏㅣ  ㅋㅌㅊㅍㅠㅜㅡ",
    "Georgian": "ქწერტყუიოპ  ასდფგჰჯკლ  ზხცვბნმ",
}
_US_KEYS_BY_CHARACTER = {
    character: us_key
    for layout in reversed(_LAYOUTS.values())
    for character, us_key in zip(layout, _US_KEYS, strict=False)
    if character != " "
}


def find_us_key(character: str) -> str:
    """Return the US key at the position of the unshifted `character`, or "" if no listed layout has it."""
    return _US_KEYS_BY_CHARACTER.get(character, "")


def shift_us_key(us_key: str) -> str:
    """Return the character that `us_key` types with Shift."""
    return _US_SHIFTED.get(us_key, us_key.upper())
