#include "engine/sink.h"

bool sink_parse_template(const struct sink_config *config, const struct setting *setting,
                         const char *from_url, const char *fallback, struct text_template **out,
                         struct error *error)
{
    if (setting && setting->preset && from_url)
        setting = NULL;
    if (setting && from_url)
        return setting_fail(setting, error, "the URL sets this too; keep one of them");
    const char *text = setting ? setting->value : from_url ? from_url : fallback;
    *out = setting_object(setting) ? template_of_selector(setting->object)
                                   : template_parse(text, error);
    return *out || setting_blame(setting ? setting : config->url, error);
}
